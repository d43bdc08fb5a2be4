"""Converting the document of a version 1 file to the current format."""

from typing import Any

_DESIGN_OPTIONS = ("lags", "time", "unit", "weight_type", "strata", "population_size")


def migrate_version_1(value: Any) -> Any:
    """Give each estimator the options that version 2 added, at their defaults."""
    if isinstance(value, list):
        return list(map(migrate_version_1, value))
    if not isinstance(value, dict):
        return value
    value = {key: migrate_version_1(item) for key, item in value.items()}
    if "record" in value and value["record"][0].endswith("Estimator"):
        name, number, fields = value["record"]
        fields = dict.fromkeys(_DESIGN_OPTIONS) | fields
        if fields.get("vcov") == "classical":  # which was the default, also beside cluster=
            fields["vcov"] = None
        return {"record": [name, number, fields]}
    return value
