#!/usr/bin/env python3
"""Rewrites the built-in table of prices from the installed release of pydantic's genai-prices.

    pip install --upgrade genai-prices
    python scripts/refresh_prices.py

The source matches names loosely, by prefixes and patterns. The table lists whole names instead, so that
a model which is not in it gets no price, and never the price of a model with a similar name.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib import metadata
from pathlib import Path

from genai_prices import types
from genai_prices.data import providers

FOLDER = Path(__file__).resolve().parent.parent / "crates/assembly/src/prices"
SOURCE = "genai-prices"
PRICE_KEYS = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "output_mtok")

# For each provider, the names that only it serves. Anyone can run a model with open weights, so the other
# names are listed as `provider/name`, and have a price only if the telemetry names the provider too.
EXCLUSIVE_NAMES = {
    "anthropic": r"claude-.+",
    "aws": r".+",
    "cohere": r"embed-.+",
    "deepseek": r"deepseek-(chat|reasoner)",
    "google": r"gemini-.+",
    "groq": r".+-(versatile|instant|specdec|8192|32768)",
    "mistral": r"(?!.*instruct).*tral.*-(latest|\d{4})|mistral-embed",
    "moonshotai": r"moonshot-.+|kimi-.+-(preview|turbo|highspeed)",
    "openai": r".+",
    "x-ai": r"grok-.+",
}

# Providers that also list other makers' models, or names that are not whole.
WANTED_NAMES = {
    "aws": r"(global\.)?[a-z]+\.[a-z].+",
    "google": r"gemini-.+",
    # `openai/` also stands for any server that speaks OpenAI's protocol, where open models run for nothing.
    "openai": r"(?!gpt-oss).*(-|\d).*",
    "x-ai": r"grok-.+",
}

# Fine-tunes, a router's variants, and models whose tokens are mostly sound or pictures. Those tokens have
# prices of their own, and telemetry does not count them apart.
UNWANTED_NAME = re.compile(r"^ft:|\.ft-|:[a-z]|@|[-.:]$|audio|image|live|realtime|transcribe|tts|voxtral")
MEDIA_PRICE_KEYS = ("output_audio_mtok", "output_image_mtok", "output_video_mtok")

BEDROCK_REGION = re.compile(r"^(regional|us|us-gov|eu|apac|au|ca|in|jp)\.")

# Endings that the source may accept without spelling them out.
ENDINGS = ("-preview", "-exp")


@dataclass(frozen=True)
class Period:
    """The prices from a day on. `prices` is None if they depend on the time of day."""

    start: date | None
    prices: types.ModelPrice | None


def spelled_out_names(clause: types.MatchLogic) -> Iterator[str]:
    match clause:
        case types.ClauseOr(or_=parts) | types.ClauseAnd(and_=parts):
            for part in parts:
                yield from spelled_out_names(part)
        case (
            types.ClauseEquals(equals=name)
            | types.ClauseStartsWith(starts_with=name)
            | types.ClauseEndsWith(ends_with=name)
            | types.ClauseContains(contains=name)
        ):
            yield name.lower()
        case types.ClauseRegex():
            return


def names_of(model: types.ModelInfo, provider: types.Provider) -> list[str]:
    """The names under which the source itself finds this model, as the table writes them."""
    candidates = [model.id.lower(), *spelled_out_names(model.match)]
    if provider.id == "aws":
        candidates.append(model.id.replace("regional.", "us."))
    candidates = [name for name in candidates if not UNWANTED_NAME.search(name)]
    if provider.id in ("google", "openai"):
        stable_names = [name for name in candidates if not re.search(r"preview|exp|latest|-\d+$", name)]
        candidates += [name + ending for name in stable_names for ending in ENDINGS]
    if provider.id == "mistral":
        candidates += [name + "-latest" for name in candidates if not re.search(r"\d{4}|latest", name)]

    names = []
    for candidate in candidates:
        if provider.find_model(candidate) is not model:
            continue
        name = BEDROCK_REGION.sub("", candidate)
        if not re.fullmatch(WANTED_NAMES.get(provider.id, ".+"), name):
            continue
        is_exclusive = re.fullmatch(EXCLUSIVE_NAMES[provider.id], name)
        names.append(name if is_exclusive else f"{provider.id}/{name}")
    return list(dict.fromkeys(names))


def periods_of(model: types.ModelInfo) -> list[Period]:
    """Earliest first. In the source, the last price whose condition holds is the one that applies."""
    if isinstance(model.prices, types.ModelPrice):
        return [Period(None, model.prices)]
    periods: list[Period] = []
    for conditional in model.prices:
        match conditional.constraint:
            case None:
                periods = [Period(None, conditional.prices)]
            case types.StartDateConstraint(start_date=start):
                periods.append(Period(start, conditional.prices))
            case types.TimeOfDateConstraint():
                periods = [Period(period.start, None) for period in periods]
    return periods


def amount_above(price: Decimal | types.TieredPrices | None, input_tokens: int) -> str:
    if price is None:
        return "-"
    if isinstance(price, types.TieredPrices):
        reached = [tier.price for tier in price.tiers if tier.start <= input_tokens]
        price = reached[-1] if reached else price.base
    return f"{price.normalize():f}"


def rows_of(period: Period) -> Iterator[str]:
    if period.prices is None or period.prices.input_mtok is None:
        return
    if any(getattr(period.prices, key) is not None for key in MEDIA_PRICE_KEYS):
        return
    prices = [getattr(period.prices, key) for key in PRICE_KEYS]
    thresholds = {tier.start for price in prices if isinstance(price, types.TieredPrices) for tier in price.tiers}
    for threshold in sorted({0, *thresholds}):
        amounts = [amount_above(price, threshold) for price in prices]
        yield " ".join([" ", str(period.start or "-"), str(threshold), *amounts])


def table_lines() -> Iterator[str]:
    yield f"# Generated by scripts/refresh_prices.py from {SOURCE} {metadata.version(SOURCE)}. See LICENSE."
    yield "# A line of names is followed by that model's prices, in US dollars for a million tokens:"
    yield "#   from this day, above this many input tokens, input, cached input, cache write, output"
    yield f"date {datetime.now(UTC).date()}"
    listed: set[str] = set()
    for provider in providers:
        if provider.id not in EXCLUSIVE_NAMES:
            continue
        for model in provider.models:
            names = [name for name in names_of(model, provider) if name not in listed]
            rows = [row for period in periods_of(model) for row in rows_of(period)]
            if names and rows:
                listed.update(names)
                yield " ".join(names)
                yield from rows


def read_licence() -> str:
    licence = metadata.distribution(SOURCE).read_text("licenses/LICENSE")
    if licence is None or "MIT" not in licence:
        raise SystemExit(f"{SOURCE} has no MIT licence in this release; check its terms before copying its prices")
    return licence


def main() -> None:
    licence = read_licence()
    table = "".join(line + "\n" for line in table_lines())
    (FOLDER / "LICENSE").write_text(licence, encoding="utf-8")
    (FOLDER / "table.txt").write_text(table, encoding="utf-8")


if __name__ == "__main__":
    main()
