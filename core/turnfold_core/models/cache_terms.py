"""Superseded by `cache.terms` and `Endpoint.cache_terms`."""

from turnfold_core.cache import terms
from turnfold_core.formats.request import Request
from turnfold_core.models.endpoint import Endpoint


class CacheTerms(terms.CacheTerms):
    @classmethod
    def of(cls, request: Request, endpoint: Endpoint) -> "CacheTerms":
        return cls(*endpoint.cache_terms(request))
