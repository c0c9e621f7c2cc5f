"""Credentials and rules for a lexicon's `access`. Each function gives the JSON of `wit/manifest.schema.json`.

A `variable` is where the host looks unless the project binds the credential. The lexicon never sees it.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from .value import Json

Conditions: TypeAlias = Mapping[str, str | Sequence[str]]
"""Names, each with the values that it may have. A final `*` stands for any letters, digits, `_` and `-`."""


def _given(**fields: Json) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value}


def header(name: str, *, prefix: str = "", variable: str = "") -> Json:
    """A token in a header."""
    return _given(header=name, prefix=prefix, variable=variable)


def bearer(*, variable: str = "") -> Json:
    return header("Authorization", prefix="Bearer ", variable=variable)


def headers(**named: Json) -> Json:
    """Several of `header`, each under the name by which the project binds it."""
    return {"scheme": "headers", "headers": named}


def query_parameter(name: str, *, variable: str = "") -> Json:
    return _given(scheme="query", parameter=name, variable=variable)


def basic(*, username_variable: str = "", password_variable: str = "") -> Json:
    return _given(scheme="basic", username_variable=username_variable, password_variable=password_variable)


def sigv4(service: str, *, region: str = "", standard_sources: bool = True) -> Json:
    """AWS Signature Version 4. With `standard_sources`, keys may come from AWS's own variables and profiles."""
    return {**_given(scheme="sigv4", service=service, region=region), "standard_sources": standard_sources}


def client_credentials(
    token_url: str,
    *,
    scopes: Sequence[str] = (),
    audience: str = "",
    secret_in_body: bool = False,
    client_id_variable: str = "",
    client_secret_variable: str = "",
) -> Json:
    """OAuth 2's client credentials grant. `token_url` may be a path on the endpoint's server, or empty."""
    grant = _given(token_url=token_url, scopes=list(scopes), audience=audience, secret_in_body=secret_in_body)
    variables = _given(client_id_variable=client_id_variable, client_secret_variable=client_secret_variable)
    return {"scheme": "client_credentials", **grant, **variables}


def jwt_bearer(token_url: str, *, scopes: Sequence[str] = (), audience: str = "", key_file_variable: str = "") -> Json:
    """OAuth 2's JWT bearer grant."""
    grant = _given(token_url=token_url, scopes=list(scopes), audience=audience, key_file_variable=key_file_variable)
    return {"scheme": "jwt_bearer", **grant}


def rule(
    access: Literal["read", "write"],
    methods: Sequence[str],
    path: str,
    *,
    query: Conditions | None = None,
    headers: Conditions | None = None,
    form: Conditions | None = None,
    graphql: Literal["query", "mutation", "subscription"] | None = None,
    loses_data: bool = False,
) -> Json:
    """Allows the requests that meet all of its conditions."""
    when = _given(query=query, headers=headers, form=form, graphql=graphql)
    return {"access": access, "methods": list(methods), "path": path, **_given(when=when, loses_data=loses_data)}


def needs_second_format(manifest: Json) -> bool:
    """Whether it holds something that a Lectern which reads only the first format does not understand."""
    endpoints = manifest["access"].get("endpoints", {}).values()
    rules = [it for endpoint in endpoints for it in endpoint.get("rules", [])]
    paths = [it.get("path", "") for it in rules]
    return (
        any("scheme" in (endpoint.get("credential") or {}) for endpoint in endpoints)
        or any("when" in it for it in rules)
        or any("*:" in path or path[1:].endswith("/") for path in paths)
        or any("state_version" in kind for kind in manifest["kinds"].values())
    )
