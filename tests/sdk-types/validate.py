"""Validates request bodies with the providers' SDK types. Run it through `check`."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

Body = dict[str, Any]

TYPESCRIPT_TYPES = {
    "anthropic-messages": ("@anthropic-ai/sdk", "MessageCreateParams"),
    "openai-completions": ("openai", "ChatCompletionCreateParams"),
    "openai-responses": ("openai", "Responses.ResponseCreateParams"),
}
HISTORY_FIELDS = ("messages", "input", "contents")


def read_bodies(path: Path) -> Iterator[tuple[int, Body]]:
    """Yields each body with its line number, less the history that came before.

    Every request of a conversation repeats the last one, and a message's type does
    not depend on its neighbours.
    """
    seen: set[str] = set()
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                body = json.loads(line)
            except ValueError as error:
                sys.exit(f"{path}:{number}: not JSON: {error}")
            if not isinstance(body, dict):
                sys.exit(f"{path}:{number}: not a JSON object")
            for field in HISTORY_FIELDS:
                if isinstance(body.get(field), list):
                    history = {json.dumps(item): item for item in body[field]}
                    body[field] = [history[key] for key in history if key not in seen]
                    seen.update(history)
            yield number, body


def typescript_faults(api: str, bodies: dict[int, Body], node: Path) -> Iterator[str]:
    """Compiles each body as an object literal that must satisfy the SDK's type."""
    package, type_name = TYPESCRIPT_TYPES[api]
    source = [""] * max(bodies) + [f'import type Sdk from "{package}";']
    for number, body in bodies.items():
        literal = json.dumps(body)
        source[number - 1] = f"const b{number} = {literal} satisfies Sdk.{type_name};"
    command = [str(node / "node_modules/.bin/tsc"), "--noEmit", "--strict"]
    command += ["--skipLibCheck", "--target", "es2022", "--module", "nodenext"]
    with tempfile.TemporaryDirectory(dir=node) as folder:
        Path(folder, "line.mts").write_text("\n".join(source), encoding="utf-8")
        compiler = subprocess.run(
            [*command, "line.mts"],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )
    if compiler.returncode != 0:
        yield compiler.stdout + compiler.stderr


def gemini_faults(bodies: dict[int, Body]) -> Iterator[str]:
    """Reads each field of each body with its model in google-genai."""
    types = import_module("google.genai.types")
    models = {
        "contents": types.Content,
        "systemInstruction": types.Content,
        "tools": types.Tool,
        "generationConfig": types.GenerationConfig,
    }
    for number, body in bodies.items():
        if "contents" not in body:
            yield f"line {number}: no contents"
        for field, value in body.items():
            if field not in models:
                yield f"line {number}: unknown field {field}"
                continue
            for item in value if isinstance(value, list) else [value]:
                try:
                    models[field].model_validate_json(json.dumps(item))
                except ValueError as error:
                    yield f"line {number}: {error}"


def converse_faults(bodies: dict[int, Body]) -> Iterator[str]:
    """Checks each body against the operation's input shape in botocore."""
    session = import_module("botocore.session").get_session()
    operation = session.get_service_model("bedrock-runtime").operation_model("Converse")
    validator = import_module("botocore.validate").ParamValidator()
    for number, body in bodies.items():
        # The model travels in the URL, which botocore counts as part of the input.
        report = validator.validate({"modelId": "any", **body}, operation.input_shape)
        if report.has_errors():
            yield f"line {number}: {report.generate_report()}"


def main(api: str, path: Path, node: Path) -> None:
    """Prints the count of valid bodies, or exits with the faults."""
    try:
        bodies = dict(read_bodies(path))
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"cannot read {path}: {error}")
    if not bodies:
        sys.exit(f"{path} holds no request bodies")
    if api in TYPESCRIPT_TYPES:
        faults = list(typescript_faults(api, bodies, node))
    elif api == "google-generative-ai":
        faults = list(gemini_faults(bodies))
    else:
        faults = list(converse_faults(bodies))
    if faults:
        sys.exit("\n".join(faults))
    print(f"{api}: {len(bodies)} bodies pass")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
