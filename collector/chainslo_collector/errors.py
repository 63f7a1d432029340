"""Why a request or a span is not taken."""

from google.rpc import code_pb2

RETRY_AFTER_SECONDS = 2


class Refusal(Exception):
    """A whole request is not taken. Each kind has its answer in HTTP and in gRPC."""

    http_status: int
    grpc_code: int
    retry = False
    """Whether sending the same request again can help."""


class Undecodable(Refusal):
    """The request is not OTLP."""

    http_status, grpc_code = 400, code_pb2.INVALID_ARGUMENT


class Unauthenticated(Refusal):
    http_status, grpc_code = 401, code_pb2.UNAUTHENTICATED


class Forbidden(Refusal):
    http_status, grpc_code = 403, code_pb2.PERMISSION_DENIED


class NotServed(Refusal):
    """The request is for a signal or a path that this process does not take."""

    http_status, grpc_code = 404, code_pb2.UNIMPLEMENTED


class WrongMethod(Refusal):
    http_status, grpc_code = 405, code_pb2.UNIMPLEMENTED


class TooSlow(Refusal):
    """The body did not arrive in time. Not 408, at which OTLP's senders drop their spans."""

    http_status, grpc_code, retry = 503, code_pb2.DEADLINE_EXCEEDED, True


class TooLarge(Refusal):
    http_status, grpc_code = 413, code_pb2.RESOURCE_EXHAUSTED


class UnsupportedFormat(Refusal):
    """The request's content type or encoding is not one that OTLP allows."""

    http_status, grpc_code = 415, code_pb2.INVALID_ARGUMENT


class Overloaded(Refusal):
    """Too much is already waiting to be written."""

    http_status, grpc_code, retry = 429, code_pb2.UNAVAILABLE, True


class Unavailable(Refusal):
    """Spans cannot be stored just now. Never 500, which tells the sender to drop them."""

    http_status, grpc_code, retry = 503, code_pb2.UNAVAILABLE, True


NO_METRICS = (
    "chainslo takes no metrics. Set OTEL_METRICS_EXPORTER=none, "
    "or send metrics elsewhere with OTEL_EXPORTER_OTLP_METRICS_ENDPOINT."
)


class WrongPath(NotServed):
    def __init__(self) -> None:
        super().__init__("Spans go to /v1/traces. Check the exporter's endpoint.")
