"""Checks of the brokers and of transactions."""

import ssl
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from threading import Thread
from typing import Any

import kafka

from rolloutwatch_cli.doctor.result import Blocked, Result
from rolloutwatch_connection import bootstrap
from rolloutwatch_connection.connection import Connection, SettingError

CONNECT_SECONDS = 5


def connect(connection: Connection) -> Any:
    try:
        return connection.open(kafka.KafkaAdminClient, CONNECT_SECONDS, request_timeout_ms=10_000)
    except SettingError as error:
        raise Blocked("settings", str(error), "docs/security.md says where tokens come from") from None
    except Exception:
        raise _why_refused(connection.live_options()) from None


def _why_refused(options: dict[str, Any]) -> Blocked:
    """kafka-python only ever says that it timed out, so go through the layers one by one."""
    address, protocol = options["bootstrap_servers"][0], options["security_protocol"]
    try:
        bootstrap.connect(address, None, CONNECT_SECONDS).close()
    except OSError as error:
        fix = "check ROLLOUTWATCH_BROKERS, and that Kafka is up"
        return Blocked("broker", f"cannot connect to {address}: {error}", fix)
    try:
        bootstrap.connect(address, options.get("ssl_context"), CONNECT_SECONDS).close()
    except ssl.SSLCertVerificationError as error:
        fix = "set ROLLOUTWATCH_TLS_CA_FILE to the broker's authority, and use the name in its certificate"
        return Blocked("broker", f"the certificate of {address} is not trusted: {error.verify_message}", fix)
    except OSError as error:
        fix = "if it does not use TLS, set ROLLOUTWATCH_SECURITY_PROTOCOL; else check the client certificate"
        return Blocked("broker", f"{address} did not complete a TLS handshake: {error}", fix)
    if "sasl_oauth_token_provider" in options:
        fix = "check that the token has not expired, is meant for this cluster, and that this port takes OAUTHBEARER"
    elif "sasl_mechanism" in options:
        fix = "check ROLLOUTWATCH_SASL_USERNAME, _PASSWORD and _MECHANISM"
    elif "ssl_context" in options:
        fix = "it may want a client certificate (ROLLOUTWATCH_TLS_CERT_FILE, _KEY_FILE) or SASL"
    else:
        fix = "if it is Kafka, it may want TLS or SASL: docs/security.md lists the variables"
    return Blocked("broker", f"{address} accepts connections, but did not let us in over {protocol}", fix)


def describe_cluster(admin: Any, connection: Connection) -> Result:
    brokers = admin.describe_cluster()["brokers"]
    advertised = ", ".join(f"{broker['host']}:{broker['port']}" for broker in brokers)
    return Result("ok", "broker", f"connected over {connection.protocol()}; the cluster advertises {advertised}")


def check_addresses(connection: Connection) -> Iterator[Result]:
    options = connection.client_options()
    servers = list(dict.fromkeys(options["bootstrap_servers"]))
    if silent := [server for server in servers if not bootstrap.answers(server, options.get("ssl_context"))]:
        detail = f"no answer from {', '.join(silent)}, so the other addresses are used"
        yield Result("warn", "broker", detail, "check those brokers, or correct ROLLOUTWATCH_BROKERS")


def check_transactions(connection: Connection, timeout: float) -> Result:
    """Writes a record and aborts it, so that no reader ever sees it."""
    outcome: Future[None] = Future()

    def transact() -> None:
        try:
            options = {"transactional_id": f"{connection.prefix}-doctor", "transaction_timeout_ms": 10_000}
            with closing(connection.open(kafka.KafkaProducer, CONNECT_SECONDS, **options)) as producer:
                producer.init_transactions()
                producer.begin_transaction()
                producer.send(connection.steps, b"", b"doctor", partition=0).get(timeout)
                producer.abort_transaction()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=transact, daemon=True).start()  # `init_transactions` has no timeout.
    try:
        outcome.result(timeout)
    except Exception as error:
        fix = (
            f"allow the transactional ids {connection.prefix}-*; with under three brokers, set "
            "transaction.state.log.replication.factor and transaction.state.log.min.isr to 1"
        )
        return Result("FAIL", "transactions", f"a test transaction failed: {error!r}", fix)
    return Result("ok", "transactions", "a test transaction was begun and aborted")
