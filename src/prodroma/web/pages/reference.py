"""The OpenAPI document as a page, drawn here so that it needs no network."""

from typing import Any

from fastapi import APIRouter, Request, Response

from prodroma.web.rendering import page

router = APIRouter()


def _type_of(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_type_of, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(map(str, schema["enum"]))
    if isinstance(schema.get("items"), dict):
        return f"list of {_type_of(schema['items'])}"
    if isinstance(schema.get("additionalProperties"), dict):
        return f"map of {_type_of(schema['additionalProperties'])}"
    return "file" if "contentMediaType" in schema else schema.get("type", "any")


@router.get("/docs")
def reference(request: Request) -> Response:
    document = request.app.openapi()
    groups: dict[str, list[tuple[str, str, dict[str, Any]]]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            groups.setdefault(operation["tags"][0], []).append((method.upper(), path, operation))
    schemas = document["components"]["schemas"]
    return page(request, "reference.html", groups=groups, schemas=schemas, type_of=_type_of)
