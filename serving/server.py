"""Serves a model over TF Serving's REST protocol, and picks up new versions as they appear.

python -m serving.server --model_base_path=RUN/serving --model_name=tickets
curl -d '{"instances": ["I was charged twice"]}' localhost:8501/v1/models/tickets:predict
"""

import contextlib
import gc
import logging
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from serving.inference.folders import list_versions
from serving.rest.server_settings import ServerSettings
from transforms.common import command
from transforms.common.errors import UserError
from transforms.common.runtime import load_tensorflow
from transforms.common.settings import build

if TYPE_CHECKING:
    import uvicorn

    from serving.rest.app import App
    from serving.rest.version_watcher import Versions

logger = logging.getLogger("charwise.server")


@dataclass(frozen=True)
class Server:
    url: str
    model_url: str
    wait: Callable[[], None]  # Blocks for as long as the server runs.


def serve(**values: Any) -> None:
    """Serves until interrupted, then answers the requests in hand. Takes the fields of `ServerSettings`."""
    with running(**values) as server, contextlib.suppress(KeyboardInterrupt):
        logger.info("Try it at %s/ or POST to %s:predict", server.url, server.model_url)
        server.wait()


@contextlib.contextmanager
def running(**values: Any) -> Iterator[Server]:
    """As `serve`, but in the background, for the length of a `with` block."""
    settings = build(ServerSettings, values)
    base_path = _base_path(Path(settings.model_base_path).expanduser())
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_bind(settings.host, settings.rest_api_port))
        load_tensorflow()
        gc.freeze()  # Otherwise each full collection stalls requests to walk through all of TensorFlow.
        stack.callback(gc.unfreeze)
        versions = _load_versions(settings, base_path)

        from serving.rest.app import App

        host, port = listener.getsockname()[:2]
        app = stack.enter_context(contextlib.closing(App(settings, versions, address=host)))
        server = _http_server(settings, app)
        threads = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(setattr, server, "should_exit", True)
        if settings.file_system_poll_wait_seconds:
            stop = threading.Event()
            stack.callback(stop.set)
            threads.submit(versions.watch, settings.file_system_poll_wait_seconds, stop)
        listener.listen(server.config.backlog)
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        serving = threads.submit(server.run, sockets=[listener])
        yield Server(url, f"{url}/v1/models/{quote(settings.model_name)}", serving.result)


def _base_path(path: Path) -> Path:
    for folder in (path, path / "serving"):
        if list_versions(folder):
            return folder
    raise UserError(f"{path} holds no versions. Give --model_base_path=RUN/serving of a finished run.")


def _bind(host: str, port: int) -> socket.socket:
    """Finds a taken port before the slow start. Connections are refused until the model is ready."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. See --rest_api_port and --host."
        ) from None
    return listener


def _load_versions(settings: ServerSettings, base_path: Path) -> Versions:
    from serving.rest.served_model import ServedModel
    from serving.rest.version_watcher import Versions

    def load(path: Path) -> ServedModel:
        model = ServedModel(
            path,
            intra_op_threads=settings.tensorflow_intra_op_parallelism,
            inter_op_threads=settings.tensorflow_inter_op_parallelism,
        )
        if settings.enable_model_warmup:
            model.warm_up()
        return model

    versions = Versions(base_path, load)
    versions.refresh()
    if not versions.current:
        raise UserError(f"No version in {base_path} can be loaded.")
    return versions


def _http_server(settings: ServerSettings, app: App) -> uvicorn.Server:
    import uvicorn

    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        access_log=False,
        log_config=None,
        log_level="error",
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,  # Past the usual minute of a load balancer, so that it closes first.
        timeout_graceful_shutdown=settings.rest_api_timeout_in_ms // 1000 + 1,
    )
    return uvicorn.Server(config)


def main() -> None:
    parser = command.Parser("serving.server", __doc__)
    parser.add_settings(ServerSettings)
    values = vars(parser.parse_args())
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve(**values)


if __name__ == "__main__":
    command.run(main)
