trialKafka:
  enabled: true
networkPolicy:
  enabled: true
