"""The table that says which chip a part or a board counts as. The manual shows the same."""

from __future__ import annotations

import re

WITHOUT_RULES = "none"

# A name with a star stands for every part number that starts so. Without the DSP instructions,
# CMSIS-NN asks for the same scratch or less, so the M0 and the M3 count as an M4.
PARTS = {
    "cortex-m4": """
        cortex-m0 cortex-m0plus cortex-m3 cortex-m4f cortex-m23 apollo3* apollo4* atsamd* samd*
        max326* max7800* nrf51* nrf52* psoc6* ra4m1* rp2040 stm32c0* stm32f0* stm32f1* stm32f2*
        stm32f3* stm32f4* stm32g* stm32l0* stm32l1* stm32l4* stm32u0* stm32wb* stm32wl*
        nano-33-ble* pico pico-w uno-r4* wio-terminal
    """,
    "cortex-m7": """
        imxrt10* imxrt11* mimxrt10* mimxrt11* same7* stm32f7* stm32h7* giga-r1* nicla-vision
        openmv-h7* portenta-h7* teensy-4*
    """,
    "cortex-m33": """
        efr32mg2* efr32xg2* lpc55* mcxn* nrf53* nrf54* nrf91* ra6m4* ra6m5* rp235* stm32h5*
        stm32l5* stm32u3* stm32u5* stm32wba* pico-2 pico-2-w
    """,
    "cortex-m55": "apollo5* corstone-300 hx6538* stm32n6* grove-vision-ai-v2",
    "cortex-m85": "corstone-310 ra8*",
    "esp32": "esp32-c* esp32-d* esp32-h2* esp32-pico* esp32-s2* esp32-wro*",
    "esp32-s3": "esp32-s3* xiao-esp32s3*",
    WITHOUT_RULES: "esp32-p4*",
}


def chip_of_part(name: str) -> str | None:
    """The chip with the longest entry that matches, whatever the name's dashes and spaces."""
    key = _plain(name.replace("+", "plus"))
    matches = [
        (len(stem), chip)
        for chip, entries in PARTS.items()
        for entry in (chip, *entries.split())
        if key == (stem := _plain(entry)) or (entry.endswith("*") and key.startswith(stem))
    ]
    return max(matches)[1] if matches else None


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name)
