"""What the layer macros mark in compiled SQL for those who read it without running it."""

import re


def for_analysis(sql: str) -> str:
    """With unions by name, as a build makes them, and without the whole-row comparison that no result holds."""
    compared = r"/\*layergate:compared\*/.*?/\*layergate:compared\*/"
    return re.sub(compared, "true", sql).replace("/*layergate:by name*/", "by name")
