"""Azure, Bedrock and Vertex, which serve other makers' models over those makers' protocols."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from nbagent.errors import ConfigError
from nbagent.messages import Json
from nbagent.models.http import sign_in
from nbagent.models.http.endpoint import Endpoint, parse
from nbagent.models.http.hosts import Host, Key, Session, bearer, variable
from nbagent.models.traits import Traits, made_by, traits_of

if TYPE_CHECKING:
    from nbagent.models.base import Request
    from nbagent.models.codecs.codec import Codec

# These stand in an address until a request signs in, since a dry run asks no library.
_REGION, _PROJECT = "YOUR-REGION", "YOUR-PROJECT"
_OPERATION = r"/(chat/completions|responses|messages)$"


class Cloud(Host):
    # A pattern for the host names at which the vendor itself serves models.
    domains = ""

    @property
    def is_claude(self) -> bool:
        return "claude" in self.model.lower()

    def given_base(self) -> str:
        own = self.is_claude and self.row.claude_url_variable
        return self.base_url or variable(own or self.row.url_variable)

    def is_vendors(self, endpoint: Endpoint) -> bool:
        return endpoint.root.startswith("https://") and bool(re.fullmatch(self.domains, endpoint.host))

    def traits(self, protocol: str) -> Traits:
        # A deployment or a profile of Claude's may have any name.
        is_unknown = protocol == "anthropic" and made_by(self.vendor, self.model)[0] != "anthropic"
        return traits_of("foundry" if is_unknown else self.vendor, self.model)

    def _openai_protocols(self, request: Request | None) -> tuple[str, str]:
        name = made_by(self.vendor, self.model)[1]
        needs_responses = (
            traits_of("openai", name).tools_need_responses
            or re.match(r"(gpt-\d|o\d).*-(pro|codex|deep-research)|codex", name)
            or (request and request.provider_tools)
        )
        return ("responses", "chat") if needs_responses else ("chat", "responses")


class Azure(Cloud):
    cloud = sign_in.Azure
    domains = r"[\w-]+\.((openai|cognitiveservices|services\.ai)\.azure|api\.cognitive\.microsoft)\.com"

    def protocols(self, request: Request | None) -> tuple[str, ...]:
        path = parse(self.base()).path
        if re.search("/anthropic(/v1(/messages)?)?$", path):
            return ("anthropic",)
        if path.endswith("/responses"):
            return ("responses",)
        if self.is_claude:
            return ("anthropic", "chat")
        return (*self._openai_protocols(request), "anthropic")

    def endpoint(self, protocol: str) -> Endpoint:
        """The portal shows many forms of address. Each leads to the resource, and so to any protocol."""
        given = parse(self.base())
        path = re.sub(_OPERATION, "", given.path)
        resource = re.sub(r"/(openai(/v1|/deployments/.*)?|anthropic(/v1)?|models)$", "", path)
        route = path.removeprefix(resource)
        if protocol == "anthropic":
            origin = re.sub(
                r"\.(openai|cognitiveservices)\.azure\.com$", ".services.ai.azure.com", given.origin
            )
            resource = re.sub("/api/projects/.*", "", resource)
            path = resource if _has_version(resource) else f"{resource}/anthropic/v1"
            return _with_api_version(given._replace(origin=origin, path=path), "")
        version = dict(parse_qsl(given.query)).get("api-version", "")
        if protocol == "chat" and route == "/models":
            return _with_api_version(given._replace(path=path), version or "2024-05-01-preview")
        if protocol == "chat" and "/deployments/" in route:
            return _with_api_version(given._replace(path=path), version or variable("OPENAI_API_VERSION"))
        if (version and given.path.endswith("/openai/responses")) or _has_version(resource):
            return given._replace(path=path)
        # The v1 routes refuse a dated version.
        return _with_api_version(given._replace(path=f"{resource}/openai/v1"), "")

    def changes_body(self, protocol: str) -> bool:
        return protocol == "responses" and bool(self._deployment())

    def change_body(self, body: Json) -> None:
        """Responses has no route for each deployment, so the one in the address is named in the body."""
        body["model"] = self._deployment()

    def _deployment(self) -> str:
        found = re.search("/openai/deployments/([^/]+)", parse(self.base()).path)
        return found[1] if found else ""

    def key_headers(self, key: Key, protocol: str) -> dict[str, str]:
        is_resource_key = re.fullmatch("[0-9a-f]{32}|[0-9A-Za-z]{84}", key.text)
        is_token = key.source.endswith("_TOKEN") or re.fullmatch(r"eyJ[\w-]+\.[\w-]+\.[\w-]*", key.text)
        if is_token or (key.source == "function" and not is_resource_key):
            return bearer(key.text)
        return dict.fromkeys(("api-key", "x-api-key") if protocol == "anthropic" else ("api-key",), key.text)

    def signed(self, url: str, body: bytes, protocol: str, session: Session) -> dict[str, str]:
        is_foundrys = protocol == "anthropic" or "/api/projects/" in url
        with session() as azure:
            return bearer(
                azure.token(f"https://{'ai' if is_foundrys else 'cognitiveservices'}.azure.com/.default")
            )


class Foundry(Azure):
    """Claude on Azure, with the variables of Anthropic's SDK."""

    def usual_base(self) -> str:
        resource = _label("ANTHROPIC_FOUNDRY_RESOURCE")
        return resource and f"https://{resource}.services.ai.azure.com/anthropic"

    def address_advice(self) -> str:
        return f"{self.row.url_variable} or ANTHROPIC_FOUNDRY_RESOURCE"

    def protocols(self, request: Request | None) -> tuple[str, ...]:
        return ("anthropic",)

    def endpoint(self, protocol: str) -> Endpoint:
        given = parse(self.base())
        return super().endpoint(protocol) if self.is_vendors(given) else _messages_api(given)


class Bedrock(Cloud):
    cloud = sign_in.Aws
    domains = r"(vpce-[\w-]+\.)?bedrock-(mantle|runtime)(-fips)?\.[\w-]+\.(vpce\.)?(api\.aws|amazonaws\.com)"

    def usual_base(self) -> str:
        return f"https://bedrock-mantle.{_aws_region() or _REGION}.api.aws"

    def protocols(self, request: Request | None) -> tuple[str, ...]:
        if self.is_claude or "/anthropic" in parse(self.base()).path:
            return ("anthropic",)
        return self._openai_protocols(request)

    def endpoint(self, protocol: str) -> Endpoint:
        given = parse(self.base())
        path = re.sub(_OPERATION, "", given.path)
        if protocol != "anthropic":
            return given._replace(path=path or ("/openai/v1" if self.is_vendors(given) else ""))
        path = "/anthropic" if self.is_vendors(given) else re.sub("/openai/v1$", "/anthropic", path)
        return _messages_api(given._replace(path=path))

    def url_for(self, url: str, key: Key | None, session: Session | None) -> str:
        return url.replace(_REGION, self._region(url, session)) if _REGION in url else url

    def signed(self, url: str, body: bytes, protocol: str, session: Session) -> dict[str, str]:
        service = "bedrock" if "bedrock-runtime" in urlsplit(url).netloc else "bedrock-mantle"
        region = self._region(url, session)
        with session() as aws:
            return dict(aws.signature(url, body, service, region))

    def _region(self, url: str, session: Session | None) -> str:
        named = re.search(r"bedrock-[a-z-]+\.([a-z-]+-\d+)\.", urlsplit(url).netloc)
        region = named[1] if named else _aws_region()
        if not region and session:
            with session() as aws:
                region = _checked_label(aws.region(), "The region of the AWS profile")
        if not region:
            raise ConfigError(f"bedrock:{self.model} needs a region: set AWS_REGION, such as to us-east-1.")
        return region


class Vertex(Cloud):
    cloud = sign_in.Google
    domains = r"([\w-]+-)?aiplatform(-\w+\.p|\.\w+\.rep)?\.googleapis\.com"

    def usual_base(self) -> str:
        location = self._location(self.model)
        host = f"{location}-aiplatform"
        if location in ("global", "us", "eu"):
            host = "aiplatform" if location == "global" else f"aiplatform.{location}.rep"
        return f"https://{host}.googleapis.com"

    def protocols(self, request: Request | None) -> tuple[str, ...]:
        return ("anthropic",) if self.is_claude else ("gemini",)

    def endpoint(self, protocol: str) -> Endpoint:
        given = parse(self.base())
        path, _, place = re.sub("/publishers/.*", "", given.path).partition("/projects/")
        if not _has_version(path):
            path += "/v1" if self.is_claude else "/v1beta1"
        if self.model.startswith("projects/"):
            return given._replace(path=path)
        names = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
        project = place.partition("/")[0] or variable(*(reversed(names) if self.is_claude else names))
        location = self._location(given.root)
        return given._replace(path=f"{path}/projects/{quote(project or _PROJECT, ':')}/locations/{location}")

    def path(self, codec: Codec, body: Json | None) -> str:
        resource = self.model
        if not resource.startswith(("projects/", "publishers/", "endpoints/")):
            publisher = "anthropic" if self.is_claude else "google"
            resource = f"publishers/{publisher}/models/{resource.rpartition('/')[2]}"
        method = "streamGenerateContent?alt=sse"
        if self.is_claude:
            method = "streamRawPredict" if body and body.get("stream") else "rawPredict"
        return f"/{quote(resource, '/@')}:{method}"

    def changes_body(self, protocol: str) -> bool:
        return protocol == "anthropic"

    def change_body(self, body: Json) -> None:
        body.pop("model", None)
        # Vertex's name for the version that the codec writes.
        body.setdefault("anthropic_version", "vertex-2023-10-16")

    def protocol_headers(self, codec: Codec) -> dict[str, str]:
        return {}

    def key_headers(self, key: Key, protocol: str) -> dict[str, str]:
        return {"x-goog-api-key": key.text} if _is_google_api_key(key) else bearer(key.text)

    def url_for(self, url: str, key: Key | None, session: Session | None) -> str:
        if _PROJECT not in url:
            return url
        if key and _is_google_api_key(key) and not self.is_claude:  # It belongs to a project.
            return re.sub(f"/projects/{_PROJECT}/locations/[^/]+", "", url)
        if session:
            with session() as google:
                if google.project:
                    return url.replace(_PROJECT, quote(google.project, ":"))
        raise ConfigError(f"vertex:{self.model} needs a project: set GOOGLE_CLOUD_PROJECT to its id.")

    def signed(self, url: str, body: bytes, protocol: str, session: Session) -> dict[str, str]:
        with session() as google:
            return dict(google.headers())

    def _location(self, address: str) -> str:
        """The one that an address or a resource's name has, else the environment's."""
        for pattern in (
            r"/locations/([a-z0-9-]+)",
            r"//([a-z0-9-]+)-aiplatform\.",
            r"//aiplatform\.(\w+)\.rep",
        ):
            if found := re.search(pattern, address):
                return found[1]
        names = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
        return _label(*(reversed(names) if self.is_claude else names)) or "global"


CLOUDS: dict[str, type[Host]] = {"azure": Azure, "foundry": Foundry, "bedrock": Bedrock, "vertex": Vertex}


def _has_version(path: str) -> bool:
    return bool(re.search(r"/v\d\w*$", path))


def _messages_api(given: Endpoint) -> Endpoint:
    """From a base URL as Anthropic's SDK takes it."""
    path = given.path.removesuffix("/messages")
    return given._replace(path=path if _has_version(path) else f"{path}/v1")


def _with_api_version(endpoint: Endpoint, version: str) -> Endpoint:
    kept = [pair for pair in endpoint.query.split("&") if pair and not pair.startswith("api-version=")]
    if version:
        kept.insert(0, urlencode({"api-version": version}))
    return endpoint._replace(query="&".join(kept))


def _is_google_api_key(key: Key) -> bool:
    return key.text.startswith(("AIza", "AQ."))


def _aws_region() -> str:
    return _label("AWS_REGION", "AWS_DEFAULT_REGION")


def _label(*names: str) -> str:
    """The first of these variables that is set, for use in a host's name."""
    return next(filter(None, (_checked_label(variable(name), name) for name in names)), "")


def _checked_label(value: str, name: str) -> str:
    if not re.fullmatch("[A-Za-z0-9-]*", value):
        raise ConfigError(f"{name} must be a name of letters, digits and hyphens, not an address or a title.")
    return value.lower()
