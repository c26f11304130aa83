"""From a request to the context of its stages: the inputs' fingerprints, ingest and the resolved config."""

import shlex
from dataclasses import replace

from pipeline.config import checks, config_file, policy
from pipeline.config.request import Request
from pipeline.config.run_settings import SOURCES
from pipeline.publishing.versions import forget_results
from pipeline.stages import caching
from pipeline.stages.audit import findings
from pipeline.stages.context import Context
from pipeline.stages.folder import Places, claim
from pipeline.stages.side_inputs import side_inputs
from trainer.models.catalog import MODELS
from transforms.common.errors import UserError
from transforms.common.files import write_json
from transforms.common.progress import Say
from transforms.common.runtime import load_tensorflow
from transforms.ingest.audit import describe
from transforms.ingest.dataset import Summary
from transforms.ingest.findings import UNUSABLE_FILE
from transforms.sources.opening import fingerprint


def read_inputs(*requests: Request) -> list[str | None]:
    """Fingerprints the labelled inputs, which the requests share. A file that any lacks is reported now."""
    checks.check_beam_options(requests[0].settings)
    sources = (getattr(requests[0].settings, name) for name in SOURCES)
    contents = [None if source is None else fingerprint(source) for source in sources]
    for request in requests:
        side_inputs(request.settings)
    return contents


def prepare(request: Request, places: Places, contents: list[str | None], say: Say) -> Context:
    """Ingests, resolves the settings, writes config.toml and audits, as far as --stop_after allows."""
    context = Context(config=request.settings, places=places, contents=contents, say=say)
    if (unusable := context.file("ingest", UNUSABLE_FILE)).exists():
        say(f"The unusable rows are listed in {shlex.quote(str(unusable))}.")
    checks.check_against_data(request.settings, context.dataset.summary)
    is_taught = request.settings.teacher and request.settings.stop_after not in ("ingest", "audit")
    # A student's settings suit all that it learns from, so its teacher goes first.
    config, reasons = policy.resolve(
        request, policy.profile(context.training_set if is_taught else context.dataset)
    )
    if is_taught:
        config = replace(config, teacher_pretrained=context.loaded["teacher"].config.pretrained)
    context, written = replace(context, config=config), places.run / "config.toml"
    is_same = written.exists() and written.read_bytes() == config_file.encode(config)
    if not (is_same and context.stage("ingest").skipped):
        forget_results(places.run)
    config_file.write(config, written)
    if config.stop_after != "ingest":
        write_json(places.run / "audit.json", found := findings(context), places.mask)
        for line in describe(found) + reasons:
            say(line)
    return context


def open_study(request: Request, first: Places, contents: list[str | None], say: Say) -> Summary:
    """Says once what all the runs of a comparison or a search would say of the data, and loads TensorFlow."""
    with claim(first.run):
        summary = prepare(request, first, contents, say).dataset.summary
    if not summary.rows["validation"]:
        raise UserError("Models are ranked on validation rows. Raise --validation_fraction.")
    load_tensorflow()
    return summary


def model_fingerprint(context: Context) -> str:
    """Names all that a run's model depends on, before any of it is made."""
    from pipeline.stages import transform

    network = MODELS[context.config.model].network_module
    parts = transform.inputs(context), context.config.model_values()
    return caching.fingerprint(parts, transform.__name__, f"{__package__}.train", network)
