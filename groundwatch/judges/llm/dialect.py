"""Which parameters a provider takes, learned from its refusals."""

import re
from typing import NamedTuple

from groundwatch.judges.llm.faults import Fault
from groundwatch.judges.llm.options import CapName, ResponseFormat
from groundwatch.judges.llm.transport import Json

_NEXT_FORMAT: dict[ResponseFormat, ResponseFormat] = {"json_schema": "json_object", "json_object": "text"}
_NEXT_CAP: dict[CapName, CapName] = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "none"}
_NAMES_FORMAT = re.compile(r"response.?format|json.?(schema|object|mode)|structured output|grammar|guided")


class Dialect(NamedTuple):
    response_format: ResponseFormat
    reply_cap: CapName
    temperature: float | None
    system_role: bool = True

    def request(self, instructions: str, data: str, name: str, schema: Json, cap: int) -> Json:
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": data}]
        body: Json = {
            "messages": messages if self.system_role else [{"role": "user", "content": f"{instructions}\n\n{data}"}]
        }
        if self.temperature is not None:
            body["temperature"] = self.temperature or 0
        if self.reply_cap != "none":
            body[self.reply_cap] = cap
        if self.response_format == "json_schema":
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": name, "strict": True, "schema": schema},
            }
        elif self.response_format == "json_object":
            body["response_format"] = {"type": "json_object"}
        return body

    def after(self, fault: Fault) -> "Dialect | None":
        """One step down from what the fault names, if it names anything that was sent."""
        if fault.status not in (400, 422, 500, 501):
            return None
        for said in (str(fault.error.get("param")), fault.message.lower()):
            if "temperature" in said and self.temperature is not None:
                return self._replace(temperature=None)
            if self.reply_cap in _NEXT_CAP and re.search(r"max_(completion_|new_|output_)?tokens", said):
                return self._replace(reply_cap=_NEXT_CAP[self.reply_cap])
            if self.response_format in _NEXT_FORMAT and _NAMES_FORMAT.search(said):
                return self._replace(response_format=_NEXT_FORMAT[self.response_format])
            if self.system_role and re.search(r"system.{1,3}(role|message|instruction)|role.*'system'", said):
                return self._replace(system_role=False)
        return None
