"""The embedded server beside a FastAPI app, and version switches under load. All on loopback.

python -m benchmarks.serving.rest RUN [RUN ...] --input=test.csv

What the counting of answers for Prometheus costs, in about a minute:

python -m benchmarks.serving.rest RUN --input=test.csv --against=uncounted --rounds=50 --switches=0
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import numpy as np
import uvloop

from serving.classifier import read_card
from serving.inference.folders import find_export
from serving.inference.tables import read_texts
from transforms.common import command
from transforms.ingest.data_settings import ReadSettings

CLIENTS = 32
SWITCHES = 20
PATIENCE_SECONDS = 120
BASELINES = {
    "fastapi": ("benchmarks.serving.fastapi_baseline", "{export}"),
    "uncounted": ("benchmarks.serving.uncounted_server", "--model_base_path={export.parent}"),
}


@dataclass
class Load:
    milliseconds: list[float]  # Of each request that was answered.
    failures: int = 0
    seconds: float = 0

    @property
    def rate(self) -> float:
        return len(self.milliseconds) / self.seconds

    def __add__(self, other: Load) -> Load:
        return Load(
            self.milliseconds + other.milliseconds,
            self.failures + other.failures,
            self.seconds + other.seconds,
        )

    def __str__(self) -> str:
        median, slowest = np.percentile(self.milliseconds or [np.nan], [50, 99])
        return f"{self.rate:7,.0f}/s  median {median:6.2f} ms  p99 {slowest:7.2f} ms  {self.failures} failed"


async def send_load(url: str, bodies: list[bytes], clients: int, until: Awaitable[None]) -> Load:
    """Each client sends its next request when the last is answered."""
    load, upcoming, finished = Load([]), itertools.cycle(bodies), asyncio.ensure_future(until)

    async def client(session: aiohttp.ClientSession) -> None:
        while not finished.done():
            sent = time.perf_counter()
            try:
                async with session.post(
                    f"{url}:predict", data=next(upcoming), raise_for_status=True
                ) as reply:
                    [_] = json.loads(await reply.read())["predictions"]
                load.milliseconds.append(1000 * (time.perf_counter() - sent))
            except aiohttp.ClientError, TimeoutError, ValueError:
                load.failures += 1

    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        started = time.perf_counter()
        await asyncio.gather(finished, *(client(session) for _ in range(clients)))
        load.seconds = time.perf_counter() - started
    return load


async def wait_for(url: str, state: str = "") -> None:
    async with asyncio.timeout(PATIENCE_SECONDS), aiohttp.ClientSession() as session:
        while True:
            with contextlib.suppress(aiohttp.ClientError):
                async with session.get(url, raise_for_status=True) as reply:
                    if not state or (await reply.json())["model_version_status"][0]["state"] == state:
                        return
            await asyncio.sleep(0.05)


@contextlib.asynccontextmanager
async def server(module: str, *arguments: str) -> AsyncIterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/v1/models/default"
    line = [sys.executable, "-m", module, *arguments, f"--rest_api_port={port}"]
    with subprocess.Popen(line, cwd=Path(__file__).parents[2], stderr=subprocess.DEVNULL) as process:
        try:
            await wait_for(url)
            yield url
        finally:
            process.terminate()


async def compare(urls: dict[str, str], bodies: list[bytes], seconds: float, rounds: int) -> None:
    """The servers take turns, so that a slow spell of the machine falls on both. The baseline comes first."""
    for url in urls.values():
        await send_load(url, bodies, CLIENTS, asyncio.sleep(2))
    for clients in (1, CLIENTS):
        totals = {name: Load([]) for name in urls}
        for _, name in itertools.product(range(rounds), urls):
            totals[name] += await send_load(urls[name], bodies, clients, asyncio.sleep(seconds / rounds))
        for name, load in totals.items():
            ratio = load.rate / next(iter(totals.values())).rate
            print(f"  {clients:2} clients  {name:9} {load}  {ratio:.3f}x", flush=True)


async def switch_versions(url: str, export: Path, base_path: Path, switches: int) -> None:
    """Publishes new versions, of which the middle one has lost half of its graph."""
    for version in range(2, switches + 2):
        scratch = await asyncio.to_thread(shutil.copytree, export, base_path / "scratch")
        is_corrupt = version == switches // 2 + 1
        if is_corrupt:
            graph = (scratch / "saved_model.pb").read_bytes()
            (scratch / "saved_model.pb").write_bytes(graph[: len(graph) // 2])
        scratch.rename(base_path / str(version))
        await wait_for(f"{url}/versions/{version}", "END" if is_corrupt else "AVAILABLE")
        shutil.rmtree(base_path / str(version - 2), ignore_errors=True)


async def measure(run: str, flags: argparse.Namespace) -> None:
    export = find_export(run).resolve()
    card = read_card(export)
    _, texts = next(read_texts(flags.input, ReadSettings(), card))
    bodies = [json.dumps({"instances": [text]}).encode() for text in texts.to_pylist()]
    print(f"{card.model} ({run})", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(export, Path(folder, "1"))
        async with server("serving.server", f"--model_base_path={folder}") as url:
            if flags.rounds:
                module, argument = BASELINES[flags.against]
                async with server(module, argument.format(export=copy)) as baseline:
                    urls = {flags.against: baseline, "charwise": url}
                    await compare(urls, bodies, flags.seconds, flags.rounds)
            if flags.switches:
                load = await send_load(
                    url, bodies, CLIENTS, switch_versions(url, export, Path(folder), flags.switches)
                )
                print(
                    f"  {flags.switches} switches, one corrupt: {len(load.milliseconds):,} answered, {load}"
                )


def main() -> None:
    parser = command.Parser("benchmarks.serving.rest", __doc__)
    parser.add_argument("runs", nargs="+", help="Run folders.")
    parser.add_argument("--input", required=True, help="A file of texts to send.")
    parser.add_argument("--against", choices=BASELINES, default="fastapi", help="The server to compare with.")
    parser.add_argument("--seconds", type=float, default=9, help="A server's time over all its turns.")
    parser.add_argument("--rounds", type=int, default=3, help="Turns for each server; 0 skips them.")
    parser.add_argument("--switches", type=int, default=SWITCHES, help="Versions to publish under load.")
    flags = parser.parse_args()
    for run in flags.runs:
        uvloop.run(measure(run, flags))


if __name__ == "__main__":
    command.run(main)
