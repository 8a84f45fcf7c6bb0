"""One set of settings for every Kafka client."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rolloutwatch_connection.bootstrap import answering
from rolloutwatch_connection.settings import SettingError as SettingError
from rolloutwatch_connection.settings import is_on as is_on
from rolloutwatch_connection.settings import read_secret as read_secret
from rolloutwatch_connection.tokens import TokenProvider
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.secrets import scrub

if TYPE_CHECKING:
    import ssl

DEFAULT_PREFIX = "rolloutwatch"
DEFAULT_PARTITIONS = 6
DEFAULT_RETENTION_DAYS = 7

REQUEST_SECONDS = 5
"""How long a broker may take to answer. A frozen one is asked two or three times before the cluster replaces it."""

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("OAUTHBEARER", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


class Unreachable(Exception):
    """Kafka, or a monitor, did not do what was asked. Records that were being sent may have arrived all the same."""


class Connection:
    """Where Kafka is and how to be let in. Files are read at each connection, so rotated secrets take effect."""

    def __init__(self, brokers: str, prefix: str | None, environ: Mapping[str, str]) -> None:
        self.brokers = brokers
        self.prefix = prefix or DEFAULT_PREFIX
        self.samples, self.state, self.steps = (f"{self.prefix}.{name}" for name in ("samples", "state", "steps"))
        self.rollouts, self.marks = f"{self.prefix}.rollouts", f"{self.prefix}.marks"
        self.transcripts = f"{self.prefix}.transcripts"
        self._environ = {name: value for name, value in environ.items() if name.startswith("ROLLOUTWATCH_")}

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for a Kafka client, made without the network. Raises `SettingError`."""
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", self.prefix):
            raise SettingError(f"the topic prefix {self.prefix!r} may hold only letters, digits, '.', '_' and '-'")
        protocol = self.protocol()
        options: dict[str, Any] = {"bootstrap_servers": self._servers(), "security_protocol": protocol}
        if protocol.endswith("SSL"):
            options["ssl_context"] = self._tls_context()
        if protocol.startswith("SASL"):
            options |= self._sasl_options()
        return options

    def live_options(self) -> dict[str, Any]:
        """`client_options` for a client that connects now: it gets only the addresses that answer, if any does."""
        options = self.client_options()
        if provider := options.get("sasl_oauth_token_provider"):
            provider.token()  # Inside a client, its failure would look like a broker that does not answer.
        servers = answering(options["bootstrap_servers"], options.get("ssl_context"))
        return options | {"bootstrap_servers": servers}

    def open(self, kind: Any, timeout: float, **options: Any) -> Any:
        """A kafka-python client of that class, which waits `timeout` seconds for a broker.

        One whose constructor fails leaves its thread and sockets behind, and an outage would pile those up.
        """
        from kafka.net.sasl.oauth import AbstractTokenProvider

        AbstractTokenProvider.register(TokenProvider)
        networks = []

        def network(**settings: Any) -> Any:
            settings["socket_connection_setup_timeout_ms"] = REQUEST_SECONDS * 1000
            settings["socket_connection_setup_timeout_max_ms"] = REQUEST_SECONDS * 1000
            networks.append(kind.DEFAULT_CONFIG["kafka_client"](**settings))
            return networks[-1]

        defaults = {
            "client_id": "rolloutwatch",
            "bootstrap_timeout_ms": timeout * 1000,
            "reconnect_backoff_max_ms": 1000,
            "request_timeout_ms": REQUEST_SECONDS * 1000,
        }
        try:
            return kind(**self.live_options() | defaults | options, kafka_client=network)
        except Exception:
            for abandoned in networks:
                with suppress(Exception):
                    abandoned.close()
            raise

    def protocol(self) -> str:
        """Unless it is set, it follows from the other settings. A password is sent in the clear only on request."""
        if self._get("SECURITY_PROTOCOL"):
            return self._choice("SECURITY_PROTOCOL", _PROTOCOLS)
        if self._get("SASL_USERNAME") or self._get("SASL_USERNAME_FILE") or self._uses_token():
            return "SASL_SSL"
        return "SSL" if self._get("TLS_CA_FILE") or self._get("TLS_CERT_FILE") else "PLAINTEXT"

    def describe_failure(self, error: BaseException) -> str:
        """One sentence on why a client failed, safe to log."""
        detail = " ".join(str(error).split()) or type(error).__name__
        if "Unable to bootstrap" in detail:  # All that kafka-python says, whatever the cause.
            detail = "no broker answered or let us in; `rolloutwatch doctor` says why"
        elif "UnsupportedCodec" in repr(error):
            detail += "; install the extra `stream`, which has every codec"
        return (
            f"cannot use Kafka at {self.brokers} over {self.protocol()}: {scrub(detail)[: limits.MAX_MESSAGE_LENGTH]}"
        )

    def topic_settings(
        self, history_seconds: int = 90 * 86_400, retention_days: int = DEFAULT_RETENTION_DAYS
    ) -> dict[str, dict[str, str]]:
        """Of the three topics that counting needs."""
        state_size = str(limits.MAX_STATE_RECORD_BYTES)
        return {
            self.samples: {
                "retention.ms": str(retention_days * 86_400_000),
                # One clock for arrivals, which reads the same on every replay.
                "message.timestamp.type": "LogAppendTime",
                # The broker unpacks what clients compress and applies the size limit to that, so no bomb reaches us.
                "compression.type": "uncompressed",
                "max.message.bytes": str(2 * limits.MAX_BATCH_BYTES),
            },
            self.state: {
                "cleanup.policy": "compact",
                # The active segment is never compacted, and every recovery reads it.
                "segment.bytes": state_size,
                "segment.ms": "600000",
                "min.cleanable.dirty.ratio": "0.2",
                "max.message.bytes": state_size,
            },
            self.steps: {"retention.ms": str(history_seconds * 1000), "max.message.bytes": state_size},
        }

    def rows_settings(self, retention_days: int = DEFAULT_RETENTION_DAYS) -> dict[str, str]:
        """Of the rollouts topic."""
        return {"retention.ms": str(retention_days * 86_400_000), "max.message.bytes": str(2 * limits.MAX_BATCH_BYTES)}

    def transcripts_settings(self) -> dict[str, str]:
        """Of the transcripts topic, which has one partition. Retention deletes whole segments."""
        return {
            "retention.ms": str(DEFAULT_RETENTION_DAYS * 86_400_000),
            "retention.bytes": str(2**30),
            "segment.bytes": str(2**27),
            "compression.type": "uncompressed",
        }

    def marks_settings(self) -> dict[str, str]:
        """Of the marks topic. Its active segment is never compacted, and every exporter reads it at its start."""
        return {"cleanup.policy": "compact", "segment.ms": "600000", "min.cleanable.dirty.ratio": "0.2"}

    def _get(self, name: str) -> str | None:
        return self._environ.get(f"ROLLOUTWATCH_{name}") or None

    def _choice(self, name: str, choices: tuple[str, ...]) -> str:
        value = (self._get(name) or choices[-1]).strip().upper()
        if value not in choices:
            raise SettingError(f"ROLLOUTWATCH_{name} must be one of {', '.join(choices)}")
        return value

    def _servers(self) -> list[str]:
        servers = [server.strip() for server in self.brokers.split(",") if server.strip()]
        matches = [re.fullmatch(r"(\[[\w:.%]+\]|[\w.-]+)(?::(\d{1,5}))?", server) for server in servers]
        if not matches or not all(match and int(match[2] or 1) < 2**16 for match in matches):
            raise SettingError("the brokers must be written host:port,host:port, with no scheme or credentials")
        return [f"{match[1]}:{match[2] or 9092}" for match in matches if match]

    def _uses_token(self) -> bool:
        if mechanism := self._get("SASL_MECHANISM"):
            return mechanism.strip().upper() == "OAUTHBEARER"
        return any(self._get(f"SASL_{name}") for name in ("TOKEN", "TOKEN_FILE", "TOKEN_PROVIDER"))

    def _sasl_options(self) -> dict[str, Any]:
        if self._uses_token():
            provider = TokenProvider(self._environ, self.brokers)
            return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": provider}
        username = read_secret(self._environ, "ROLLOUTWATCH_SASL_USERNAME")
        password = read_secret(self._environ, "ROLLOUTWATCH_SASL_PASSWORD")
        if not username or not password:
            raise SettingError("SASL needs ROLLOUTWATCH_SASL_USERNAME, and ROLLOUTWATCH_SASL_PASSWORD or its _FILE")
        mechanism = self._choice("SASL_MECHANISM", _MECHANISMS)
        return {"sasl_mechanism": mechanism, "sasl_plain_username": username, "sasl_plain_password": password}

    def _tls_context(self) -> "ssl.SSLContext":
        import ssl

        try:
            context = ssl.create_default_context(cafile=self._get("TLS_CA_FILE"))
        except OSError as error:
            raise SettingError(f"ROLLOUTWATCH_TLS_CA_FILE: cannot load {self._get('TLS_CA_FILE')}: {error}") from None
        if certificate := self._get("TLS_CERT_FILE"):
            # Without a password OpenSSL would ask for one on the trainer's terminal.
            password = read_secret(self._environ, "ROLLOUTWATCH_TLS_KEY_PASSWORD") or ""
            try:
                context.load_cert_chain(certificate, self._get("TLS_KEY_FILE"), password)
            except OSError as error:
                raise SettingError(f"ROLLOUTWATCH_TLS_CERT_FILE, _KEY_FILE: cannot load them: {error}") from None
        return context


def new_topic(
    settings: dict[str, str], partitions: int, brokers: int, replication: int | None = None
) -> dict[str, Any]:
    """A topic as kafka-python's `create_topics` takes it."""
    replication = replication or min(brokers, 3)
    in_sync = {"min.insync.replicas": "2"} if replication >= 3 else {}
    return {"num_partitions": partitions, "replication_factor": replication, "configs": settings | in_sync}
