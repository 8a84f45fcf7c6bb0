apiVersion: v2
name: rolloutwatch
description: A streaming monitor for agentic reinforcement learning
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
keywords: [reinforcement-learning, monitoring, kafka, prometheus]
