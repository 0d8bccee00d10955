"""The bundled studies: one spec in each YAML file here, under a comment that says what it asks."""

from importlib.resources import files


def bundled_studies() -> dict[str, str]:
    """Each study's spec by name."""
    specs = sorted((file for file in files(__name__).iterdir() if file.name.endswith(".yaml")), key=str)
    return {file.name.removesuffix(".yaml"): file.read_text(encoding="utf-8") for file in specs}
