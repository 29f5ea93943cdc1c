"""Turns the name of a model into a route."""

from collections.abc import Mapping

from respool.config import Settings
from respool.errors import InvalidRequest, SetupError
from respool.models import local
from respool.models.providers import LOCAL, UPSTREAM, Provider, Route, configured_providers

_DEFAULT = "default"


class Router:
    """Knows the configured providers, the aliases, the default model and the fallbacks."""

    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self.providers = configured_providers(settings, environment)
        self.default_provider = self._choose_default_provider()
        self.is_unconfigured = self.default_provider.name == LOCAL and not settings.model
        self.default_model = f"{LOCAL}/{local.DEFAULT}" if self.is_unconfigured else settings.model
        # Those that could not be called are left out, and `notes` says so.
        self.notes: list[str] = []
        self.fallbacks = {
            self.route(name): self._fallbacks_of(name)
            for name, model in settings.models.items()
            if model.fallbacks
        }
        # A request may not choose what the server downloads or opens: only its operator may.
        self._local_models = {
            route.model for route in map(self.route, self.named_models()) if route.provider.name == LOCAL
        }

    def named_models(self) -> list[str]:
        """The default model, and every other that the settings name."""
        settings = self._settings
        names = [self.default_model, settings.compaction.model, *settings.aliases, *settings.models]
        return list(dict.fromkeys(name for name in names if name))

    def providers_in_use(self) -> list[Provider]:
        """Those that the operator has done something to use."""
        if self._settings.upstream:
            return [self.default_provider]
        named = {self.default_provider.name, *self._settings.providers}
        providers = self.providers.values()
        return [each for each in providers if each.key or (not each.key_env and each.name in named)]

    def resolve(self, name: str | None) -> Route:
        if not name or self._means_default(name):
            name = self.default_model
        if not name:
            message = "Name a `model` in the request, or start the server with --model."
            raise InvalidRequest(message, param="model", code="missing_required_parameter")
        route = self.route(name)
        if problem := self._problem_with(route):
            raise InvalidRequest(
                f"The model {name!r} is not available: {problem}", param="model", code="model_not_found"
            )
        return route

    def route(self, name: str) -> Route:
        name = self._settings.aliases.get(name, name)
        provider, model = self._split(name)
        return Route(provider, model) if provider else Route(self.default_provider, name)

    def chain(self, route: Route) -> list[Route]:
        """All that may answer a request for `route`, in order."""
        return [route, *self.fallbacks.get(route, ())]

    def _means_default(self, name: str) -> bool:
        return name == _DEFAULT and not (self._settings.upstream or name in self._settings.aliases)

    def _fallbacks_of(self, name: str) -> tuple[Route, ...]:
        routes = dict.fromkeys(map(self._fallback_route, self._settings.models[name].fallbacks))
        routes.pop(self.route(name), None)
        keyless = [route for route in routes if route.provider.key_env and not route.provider.key]
        for route in keyless:
            self.notes.append(
                f"{route.name} cannot stand in for {name}: {route.provider.key_env} is not set."
            )
        return tuple(route for route in routes if route not in keyless)

    def _fallback_route(self, name: str) -> Route:
        """An upstream gets every name that a request gives. A fallback may also name a provider of the config."""
        if self.default_model and self._means_default(name):
            name = self.default_model
        prefix, _, model = self._settings.aliases.get(name, name).partition("/")
        if model and prefix in self._settings.providers:
            return Route(self.providers[prefix], model)
        return self.route(name)

    def _split(self, name: str) -> tuple[Provider | None, str]:
        prefix, _, model = name.partition("/")
        if self._settings.upstream or not model:
            return None, name
        return self.providers.get(prefix), model

    def _problem_with(self, route: Route) -> str | None:
        provider = route.provider
        if provider.key_env and not provider.key:
            return f"start the server with {provider.key_env} set."
        if provider.name == LOCAL and route.model not in self._local_models:
            names = ", ".join(self.named_models()) or "no local model"
            return f"this server was started with {names}. Add others with --model or in the config."
        return None

    def _choose_default_provider(self) -> Provider:
        settings = self._settings
        if settings.upstream:
            return self.providers[UPSTREAM]
        if settings.default_provider:
            if settings.default_provider not in self.providers:
                known = ", ".join(self.providers)
                raise SetupError(
                    f"There is no provider {settings.default_provider!r}. Set `default_provider` to one of: {known}."
                )
            return self.providers[settings.default_provider]
        model = settings.model or ""
        of_default_model, _ = self._split(settings.aliases.get(model, model))
        own = (self.providers[name] for name in settings.providers)
        with_key = (provider for provider in self.providers.values() if provider.key)
        return of_default_model or next(own, None) or next(with_key, self.providers[LOCAL])
