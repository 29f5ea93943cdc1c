"""Reads the multipart form of an upload. This blocks."""

import io
import math
import mimetypes
import re
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from python_multipart import FormParser, multipart
from python_multipart.exceptions import FormParserError

from respool.errors import InvalidRequest
from respool.history.images import image_of
from respool.history.parts import Blob
from respool.server.http.content import PDF, PDF_MARK, UNKNOWN_TYPE
from respool.server.http.errors import invalid_body
from respool.sessions.manage.files import NewFile
from respool.text import clean, one_line, slices

MAX_NAME_LENGTH = 255
MAX_LIFETIME_SECONDS = 90 * 86_400

# The body is in memory already, and a temporary file would be a copy that deletion does not reach.
_LIMITS = {"MAX_MEMORY_FILE_SIZE": math.inf, "MAX_FIELDS": 20, "MAX_FIELD_SIZE": 1024}
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}", re.ASCII)


class UploadFields(BaseModel):
    """The fields beside the file. Anthropic's form has no purpose, and a name of its own for the lifetime."""

    model_config = ConfigDict(extra="forbid")

    purpose: Literal["assistants", "batch", "fine-tune", "vision", "user_data", "evals"] = "user_data"
    anchor: Literal["created_at"] = Field("created_at", alias="expires_after[anchor]")
    seconds: int | None = Field(None, ge=1, le=MAX_LIFETIME_SECONDS, alias="expires_after[seconds]")
    expires_in_seconds: int | None = Field(None, ge=1, le=MAX_LIFETIME_SECONDS)


class _Form:
    """Collects what the parser finds."""

    def __init__(self) -> None:
        self.fields: dict[str, str] = {}
        self.file: multipart.File | None = None
        self.is_whole = False

    def add_field(self, field: multipart.Field) -> None:
        self.fields[_text(field.field_name)] = _text(field.value)

    def add_file(self, file: multipart.File) -> None:
        if self.file or file.field_name != b"file":
            raise InvalidRequest("Send one file, in the field `file`.", param="file", code="invalid_value")
        self.file = file

    def end(self) -> None:
        self.is_whole = True


def read_upload(content_type: str, body: bytes) -> NewFile:
    form = _parse(content_type, body)
    if form.file is None:
        message = "`file` is required, as a part that has a `filename`."
        raise InvalidRequest(message, param="file", code="missing_required_parameter")
    try:
        fields = UploadFields.model_validate(form.fields)
    except ValidationError as error:
        raise invalid_body(error) from None
    assert isinstance(form.file.file_object, io.BytesIO)
    data = form.file.file_object.getvalue()  # which, unlike `read`, makes no copy
    form.file.close()  # the parser is part of a cycle, and would keep the file until the next collection
    if not data:
        raise InvalidRequest("`file` is empty.", param="file", code="invalid_value")
    name = _name_of(form.file)
    media_type = _media_type(data, name, form.file.content_type or "")
    return NewFile(
        Blob.of(data), name, media_type, fields.purpose, fields.seconds or fields.expires_in_seconds
    )


def _parse(content_type: str, body: bytes) -> _Form:
    form = _Form()
    _, options = multipart.parse_options_header(content_type)
    try:
        parser = FormParser(
            "multipart/form-data",
            form.add_field,
            form.add_file,
            form.end,
            options.get(b"boundary"),
            config=_LIMITS,
        )
        for piece in slices(body):
            parser.write(piece)
        parser.finalize()
    except FormParserError as error:
        raise _not_a_form(one_line(str(error), 200).rstrip(".")) from None
    if not form.is_whole:
        raise _not_a_form("it ends before its last boundary")
    return form


def _not_a_form(reason: str) -> InvalidRequest:
    return InvalidRequest(f"The body is not a valid multipart form: {reason}.", code="invalid_multipart")


def _name_of(file: multipart.File) -> str:
    """Some clients send a whole path."""
    name = re.split(r"[/\\]", _text(file.file_name))[-1]
    if len(name) > MAX_NAME_LENGTH:
        message = f"A file's name may have {MAX_NAME_LENGTH} characters."
        raise InvalidRequest(message, param="file", code="invalid_value")
    return name or "unnamed"


def _media_type(data: bytes, name: str, declared: str) -> str:
    """The bytes decide where they can: providers refuse an image or a PDF that is called something else."""
    if data.startswith(PDF_MARK):
        return PDF
    given = _MEDIA_TYPE.match(declared.lower())
    stated = given[0] if given else UNKNOWN_TYPE
    if stated == UNKNOWN_TYPE:
        stated = mimetypes.guess_type(f"/{name}")[0] or UNKNOWN_TYPE
    return image_of(data, stated).media_type or stated


def _text(raw: bytes | None) -> str:
    return clean((raw or b"").decode(errors="replace"))
