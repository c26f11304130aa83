"""The ASGI application: TF Serving's routes under /v1/, metrics, and a page to try the model."""

import asyncio
import gzip
import io
import logging
import re
import time
import traceback
import zlib
from collections.abc import Awaitable
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from serving.inference.saved_model import Tensors
from serving.rest import page, protocol
from serving.rest.answer_counts import AnswerCounts
from serving.rest.batcher import Batcher
from serving.rest.hosts import HostCheck
from serving.rest.prometheus import Metrics
from serving.rest.protocol import Body, Call
from serving.rest.server_settings import ServerSettings
from serving.rest.status import HTTP_STATUS, RequestError
from serving.rest.version_watcher import Servable, Versions

logger = logging.getLogger("charwise.server")

LARGE_REPLY_VALUES = 10_000  # Worded on a thread, so as not to hold up other requests.
METRICS_PATH = "/monitoring/prometheus/metrics"
_MODEL = r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
_ROUTES = {
    "GET": re.compile(_MODEL + "(?:/(?P<verb>metadata))?"),
    "POST": re.compile(_MODEL + ":(?P<verb>predict|classify|regress)"),
}
_CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "POST, GET",
    "Access-Control-Allow-Headers": "Content-Type",
}


class App:
    """Routes by hand, since TF Serving answers 400 wherever a framework would answer 404, 405 or 307."""

    def __init__(self, settings: ServerSettings, versions: Versions, *, address: str) -> None:
        self._settings = settings
        self._versions = versions
        self._limits = protocol.Limits(settings.max_instances, settings.max_request_bytes)
        self._hosts = HostCheck(address, settings)
        self._answers = AnswerCounts(settings.model_name, versions)
        self._metrics = Metrics(settings.model_name, self._answers)
        self._batcher = Batcher(
            enabled=settings.enable_batching,
            max_queued_rows=settings.max_queued_instances,
            observe=self._metrics.record_batch,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        any_origin = self._settings.rest_api_enable_cors_support and scope["path"].startswith("/v1/")
        origin = None if any_origin else request.headers.get("origin")
        if refusal := self._hosts.refusal(request.headers.get("host"), origin):
            response = _json({"error": refusal}, HTTP_STATUS["PERMISSION_DENIED"])
        else:
            response = await self._route(request)
            if any_origin:
                response.headers.update(_CORS_HEADERS)
        await response(scope, receive, send)

    def close(self) -> None:
        self._batcher.close()

    async def _route(self, request: Request) -> Response:
        match request.method, request.scope["path"]:
            case "OPTIONS", path if path.startswith("/v1/"):  # TF Serving sends no body either way.
                is_preflight = request.headers.get("origin", "").startswith(("http://", "https://"))
                return Response(status_code=200 if is_preflight else 400)
            case _, path if path.startswith("/v1/"):
                return await self._respond(self._api(request), path.rpartition(":")[2])
            case "GET", "/":
                return page.response()
            case "GET", "/model":
                return _json(self._describe(self._servable(self._settings.model_name, None)))
            case "POST", "/explain":
                return await self._respond(self._explain(request), "explain")
            case "GET", path if path == METRICS_PATH:
                return PlainTextResponse(self._metrics.render())
        return PlainTextResponse("Not Found", 404)

    async def _respond(self, answer: Awaitable[Body], api: str) -> Response:
        started = time.perf_counter()
        try:
            body, code, status = await self._guard(answer), "OK", 200
        except RequestError as error:
            body, code, status = {"error": str(error)}, error.code, error.http_status
        if api in protocol.VERBS or api == "explain":
            self._metrics.record_request(api, code, time.perf_counter() - started)
        return _json(body, status)

    async def _guard(self, answer: Awaitable[Body]) -> Body:
        """Sets the deadline, and turns every failure into a `RequestError`."""
        try:
            async with asyncio.timeout(self._settings.rest_api_timeout_in_ms / 1000):
                return await answer
        except RequestError:
            raise
        except TimeoutError:
            raise RequestError("Timed out: see --rest_api_timeout_in_ms", "DEADLINE_EXCEEDED") from None
        except ClientDisconnect:
            raise RequestError("The client went away", "CANCELLED") from None
        except Exception as error:
            # The place but not the message, which may quote a caller's text.
            logger.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            raise RequestError("Internal error", "INTERNAL") from None

    async def _api(self, request: Request) -> Body:
        method, query = request.method, request.scope["query_string"]
        target = (request.scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1")
        route = _ROUTES[method].fullmatch(target) if method in _ROUTES else None
        if not route:
            raise RequestError(f"Malformed request: {method} {target[:200]}")
        name, version = unquote(route["name"]), int(route["version"]) if route["version"] else None
        if not route["verb"]:
            return self._status(name, version)
        data = await self._read_body(request)
        if route["label"]:
            raise RequestError(f"Unrecognized servable version label: {unquote(route['label'])}")
        servable = self._servable(name, version)
        if route["verb"] == "metadata":
            return protocol.metadata(name, servable.version, servable.model.signatures)
        call = protocol.VERBS[route["verb"]](protocol.decode(data), servable.model.signatures, self._limits)
        reply, outputs = await self._run(servable, call)
        if servable.card:
            self._answers.record(outputs)
        return reply

    async def _explain(self, request: Request) -> Body:
        body = protocol.decode(await self._read_body(request))
        servable = self._servable(self._settings.model_name, None)
        call = await asyncio.to_thread(page.explain, body, servable.card)
        reply, _ = await self._run(servable, call)
        return self._describe(servable) | reply

    def _describe(self, servable: Servable) -> Body:
        name = self._settings.model_name
        return {"model_name": name, "version": str(servable.version), "load_id": servable.load_id}

    async def _run(self, servable: Servable, call: Call) -> tuple[Body, Tensors]:
        """Gives the reply, and the outputs that it was worded from."""
        is_large = call.reply_values(servable.model.signatures) > LARGE_REPLY_VALUES
        outputs = await self._batcher.run(servable.model, call.signature_name, call.inputs)
        reply = await asyncio.to_thread(call.reply, outputs) if is_large else call.reply(outputs)
        return reply, outputs

    def _servable(self, name: str, version: int | None) -> Servable:
        servable = self._versions.current
        if not servable or name != self._settings.model_name or version not in (None, servable.version):
            wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
            raise RequestError(f"Servable not found for request: {wanted}", "NOT_FOUND")
        return servable

    def _status(self, name: str, version: int | None) -> Body:
        known = self._versions.status() if name == self._settings.model_name else []
        found = [entry for entry in known if version in (None, int(entry["version"]))]
        if not found:
            wanted = "any versions" if version is None else f"version {version}"
            raise RequestError(f"Could not find {wanted} of model {name}", "NOT_FOUND")
        return {"model_version_status": found}

    async def _read_body(self, request: Request) -> bytes:
        self._limits.check_bytes(int(request.headers.get("content-length", 0)))
        data = bytearray()
        async for chunk in request.stream():
            data += chunk
            self._limits.check_bytes(len(data))
        if "gzip" not in request.headers.get("content-encoding", "").lower():
            return bytes(data)
        try:
            unpacked = await asyncio.to_thread(
                gzip.GzipFile(fileobj=io.BytesIO(data)).read, self._limits.bytes + 1
            )
        except OSError, EOFError, zlib.error:
            raise RequestError("The body is not valid gzip") from None
        self._limits.check_bytes(len(unpacked))
        return unpacked


def _json(body: Body, status: int = 200) -> Response:
    return Response(protocol.encode(body), status, media_type="application/json")
