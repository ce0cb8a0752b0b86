"""Parsers for amd-smi and rocm-smi, whose output changes from version to version."""

import json
import re
import shutil
from dataclasses import dataclass
from typing import Any

from bot.runner.gpus.driver import DriverError, GpuReading, NoDevicesError, query

_UNNAMED = "AMD GPU"


@dataclass(frozen=True)
class AmdCard:
    address: str
    name: str
    architecture: str


class AmdSmi:
    async def cards(self) -> list[AmdCard]:
        static = await self._by_number("static", "--asic")
        return [
            AmdCard(
                address=address,
                name=_at(static, number, "asic", "market_name") or _UNNAMED,
                architecture=_at(static, number, "asic", "target_graphics_version") or "",
            )
            for number, address in (await self._addresses()).items()
        ]

    async def readings(self, addresses: list[str]) -> dict[str, GpuReading]:
        wanted = {n: each for n, each in (await self._addresses()).items() if each in addresses}
        if not wanted:
            return {}
        metrics = await self._by_number("metric", "--mem-usage", "--ecc", "--gpu", *wanted)
        return {address: self._reading(metrics.get(number)) for number, address in wanted.items()}

    async def activity(self) -> dict[str, int | None]:
        addresses, metrics = await self._addresses(), await self._by_number("metric", "--usage")
        return {
            address: _percent(_at(metrics, number, "usage"), "gfx_activity", "gfx_usage")
            for number, address in addresses.items()
        }

    def _reading(self, metrics: Any) -> GpuReading:
        if not metrics:
            return GpuReading(error="amd-smi has no figures")
        return GpuReading(
            used_bytes=_number(_at(metrics, "mem_usage", "used_vram")) * 2**20,
            total_bytes=_number(_at(metrics, "mem_usage", "total_vram")) * 2**20,
            uncorrected_errors=_number(_at(metrics, "ecc", "total_uncorrectable_count")),
        )

    async def _addresses(self) -> dict[str, str]:
        listed = await self._by_number("list")
        addresses = {n: gpu["bdf"].lower() for n, gpu in listed.items() if _at(gpu, "bdf")}
        if not addresses:
            raise NoDevicesError("amd-smi finds no devices.")
        return addresses

    async def _by_number(self, *arguments: str) -> dict[str, Any]:
        document = await _json("amd-smi", *arguments)
        entries = document.get("gpu_data", []) if isinstance(document, dict) else document
        return {str(_at(entry, "gpu")): entry for entry in entries}


class RocmSmi:
    async def cards(self) -> list[AmdCard]:
        return [
            AmdCard(address, self._name(card), _at(card, "gfx version") or "")
            for address, card in (await self._by_address("--showproductname")).items()
        ]

    async def readings(self, addresses: list[str]) -> dict[str, GpuReading]:
        return {
            address: GpuReading(
                used_bytes=_number(card.get("vram total used memory (b)")),
                total_bytes=_number(card.get("vram total memory (b)")),
            )
            for address, card in (await self._by_address("--showmeminfo", "vram")).items()
            if address in addresses
        }

    async def activity(self) -> dict[str, int | None]:
        cards = await self._by_address("--showuse")
        return {address: _percent(card, "gpu use (%)") for address, card in cards.items()}

    def _name(self, card: dict[str, str]) -> str:
        names = (_at(card, key) for key in ("card series", "device name"))
        return next((name for name in names if name and not name.startswith("0x")), _UNNAMED)

    async def _by_address(self, *arguments: str) -> dict[str, dict[str, str]]:
        document = await _json("rocm-smi", "--showbus", *arguments)
        entries = document.values() if isinstance(document, dict) else []
        cards = [{key.lower(): value for key, value in entry.items()} for entry in entries]
        by_address = {card["pci bus"].lower(): card for card in cards if _at(card, "pci bus")}
        if not by_address:
            raise NoDevicesError("rocm-smi finds no devices.")
        return by_address


def installed() -> AmdSmi | RocmSmi | None:
    if shutil.which("amd-smi"):
        return AmdSmi()
    return RocmSmi() if shutil.which("rocm-smi") else None


async def _json(tool: str, *arguments: str) -> Any:
    """Warnings may stand before and after the document."""
    result = await query(tool, tool, *arguments, "--json")
    if result.code == 0:
        for start in re.finditer(r"^[\[{]", result.output, re.MULTILINE):
            try:
                return json.JSONDecoder().raw_decode(result.output, start.start())[0]
            except ValueError:
                continue
    raise DriverError(f"{tool} failed: {result.last_line}.")


def _at(value: Any, *keys: str) -> Any:
    """`N/A` can stand for a value, or for any object on the way to it."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return None if value == "N/A" else value


def _percent(figures: Any, *spellings: str) -> int | None:
    """Unknown is not 0 here, which would call a busy GPU idle."""
    for value in (_at(figures, key) for key in spellings):
        if re.match(r"\d", str(_at(value, "value") if isinstance(value, dict) else value)):
            return _number(value)
    return None


def _number(value: Any) -> int:
    """Written as 5, as "5 MB" or as {"value": 5}. What is unknown counts as 0."""
    digits = re.match(r"\d+", str(value.get("value") if isinstance(value, dict) else value))
    return int(digits[0]) if digits else 0
