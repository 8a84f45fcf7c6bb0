"""The chart's values.schema.json."""

from typing import Any

import msgspec

from rolloutwatch_core.config import Config

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
SWITCH: Schema = {"type": "boolean"}
OBJECT: Schema = {"type": "object"}
"""Passed on to Kubernetes, which checks it."""
OBJECTS: Schema = {"type": "array", "items": OBJECT}
LABELS: Schema = {"type": "object", "additionalProperties": TEXT}
BROKER = r"(\[[\w:.%]+\]|[\w.-]+)(:\d{1,5})?"


def section(**keys: Schema) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": keys}


def matching(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^{pattern}$"}


def one_of(*choices: str) -> Schema:
    return {"enum": list(choices)}


def at_least(minimum: int) -> Schema:
    return {"type": "integer", "minimum": minimum}


def config_schema() -> Schema:
    """From the types that read the file, so that a wrong threshold stops the install and not the pods."""
    [_], definitions = msgspec.json.schema_components([Config])

    def inlined(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(inlined, node))
        if not isinstance(node, dict):
            return node
        if "prefixItems" in node:  # The chart's schema is of draft 7, which spells a tuple in another way.
            node = {key: value for key, value in node.items() if key != "prefixItems"} | {"items": node["prefixItems"]}
        if "$ref" in node:
            return inlined(definitions[node["$ref"].rpartition("/")[2]])
        kept = {
            key: value for key, value in node.items() if key not in ("default", "description", "title") and value != []
        }
        return {
            key: {name: inlined(field) for name, field in value.items()} if key == "properties" else inlined(value)
            for key, value in kept.items()
        }

    schema: Schema = inlined(definitions["Config"])
    sections = schema["properties"]
    # The types leave an override's checks open, and test them later against these.
    sections["overrides"]["items"]["properties"]["checks"] = {"$ref": "#/properties/config/properties/checks"}
    return schema


def workload() -> Schema:
    return section(
        replicas=at_least(0),
        resources=OBJECT,
        logLevel=one_of("debug", "info", "warning"),
        extraEnv=OBJECTS,
        podAnnotations=LABELS,
        podLabels=LABELS,
        nodeSelector=LABELS,
        tolerations=OBJECTS,
        affinity=OBJECT,
        priorityClassName=TEXT,
        topologySpreadConstraints=OBJECTS,
    )


def values_schema() -> Schema:
    duration = matching(r"(\d+[smh])+")
    values = section(
        image=section(repository=TEXT, tag=TEXT, pullPolicy=one_of("Always", "IfNotPresent", "Never")),
        imagePullSecrets=OBJECTS,
        fullnameOverride=TEXT,
        kafka=section(
            brokers={
                **matching(f"({BROKER}(,{BROKER})*)?"),
                "type": ["string", "array"],
                "items": matching(BROKER),
            },
            topicPrefix=matching("[A-Za-z0-9._-]{1,200}"),
            securityProtocol=one_of("", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
            tls=section(ca=section(secret=TEXT, key=TEXT), client=section(secret=TEXT, certKey=TEXT, keyKey=TEXT)),
            sasl=section(
                secret=TEXT,
                mechanism=one_of("OAUTHBEARER", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
                username=TEXT,
                usernameKey=TEXT,
                passwordKey=TEXT,
                tokenKey=TEXT,
                tokenProvider=TEXT,
                extensions=LABELS,
            ),
        ),
        topics=section(partitions=at_least(1), replication=at_least(0), samplesRetentionDays=at_least(1)),
        config=config_schema(),
        # It is pasted into JSON, YAML and Prometheus templates, so it holds nothing that they would interpret.
        publicUrl=matching(r"(https?://[\w.:/%~-]+)?"),
        token=section(secret=TEXT, key=TEXT, guardMetrics=SWITCH, disabled=SWITCH),
        transcripts=section(enabled=SWITCH),
        ingest=section(enabled=SWITCH, secret=TEXT, key=TEXT),
        webhook=section(secret=TEXT, key=TEXT),
        stream=workload(),
        exporter=workload(),
        store=section(size=TEXT, persistence=section(enabled=SWITCH, storageClass=TEXT)),
        serviceAccountName=TEXT,
        listenAddress=TEXT,
        service=section(type=one_of("ClusterIP", "NodePort", "LoadBalancer"), port=at_least(1), annotations=LABELS),
        ingress=section(
            enabled=SWITCH, host=matching("[a-z0-9.-]*"), className=TEXT, tlsSecret=TEXT, annotations=LABELS
        ),
        monitoring=section(
            labels=LABELS,
            discoverLabels=SWITCH,
            serviceMonitor=section(
                enabled=SWITCH, interval=duration, scrapeTimeout=duration, metricRelabelings=OBJECTS
            ),
            rules=section(enabled=SWITCH),
            dashboards=section(enabled=SWITCH, namespace=TEXT, labels=LABELS, annotations=LABELS),
        ),
        networkPolicy=section(enabled=SWITCH, exporterFrom=OBJECTS, trialKafkaFrom=OBJECTS, egress=OBJECTS),
        podSecurityContext=OBJECT,
        securityContext=OBJECT,
        trialKafka=section(
            enabled=SWITCH,
            image=TEXT,
            heap=matching(r"\d+[mg]"),
            resources=OBJECT,
            persistence=section(enabled=SWITCH, size=TEXT, storageClass=TEXT),
            nodeSelector=LABELS,
            tolerations=OBJECTS,
        ),
    )
    # Helm adds the first to a chart that is another's dependency, and the second is how such a chart is switched off.
    values["properties"] |= {"global": OBJECT, "enabled": SWITCH}
    has_kafka = [
        {
            "properties": {
                "kafka": {"required": ["brokers"], "properties": {"brokers": {"minLength": 1, "minItems": 1}}}
            }
        },
        {"properties": {"trialKafka": {"properties": {"enabled": {"const": True}}}}},
    ]
    return {"$schema": "http://json-schema.org/draft-07/schema#", **values, "anyOf": has_kafka}
