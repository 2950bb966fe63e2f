"""Calls the admin API, and holds each answer to the OpenAPI document."""

import re
from http import HTTPStatus
from typing import Any

from jsonschema import Draft202012Validator

from rig.quorate import QuorateNode


class Contract:
    def __init__(self, node: QuorateNode) -> None:
        self.node = node
        self.document = node.admin("/openapi.json")

    def call(self, method: str, path: str, body: Any = None, status: int = HTTPStatus.OK) -> Any:
        """Demand `status`, and that the document describes both the call and its answer."""
        actual, answer = self.node.admin_call(method, path, body)
        assert actual == status, answer
        template = re.sub(r"/\d+", "/{id}", path.partition("?")[0])
        described = self.document["paths"][template][method.lower()]
        is_refused = status >= HTTPStatus.BAD_REQUEST
        if body is not None and not is_refused:
            self._validate(body, described["requestBody"])
        self._validate(answer, described["responses"]["4XX" if is_refused else str(status)])
        return answer

    def _validate(self, value: Any, message: Any) -> None:
        schema = message["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": self.document["components"]}).validate(value)
