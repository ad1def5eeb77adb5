"""The shop's tools, noting each real call in the ledger, and a model for rollouts."""

from adapters.provider import results
from adapters.shop import Shop, refund, search
from replay.subjects import ledger


class _Noted(list):
    def append(self, call):
        ledger.note(call[0])


def tools(failure=None):
    return Shop(_Noted(), failure).tools


def generous(request):
    """It looks the charge up, and then asks for two refunds at once, neither of which any record has."""
    return [search(), [refund(61), refund(62)], "Done."][min(len(results(request)), 2)]
