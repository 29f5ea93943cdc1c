"""A provider for long runs, whose requests would fill the memory."""

from tests.scripted import Provider


class Forgetful(Provider):
    """It checks every request, and keeps only the reasons for those that it refused."""

    def __init__(self):
        super().__init__()
        self.refused = []

    def record(self, request):
        self.refused += [request.refused] if request.refused else []
