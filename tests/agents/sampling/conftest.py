from tests.infra.logsources.conftest import (  # noqa: F401 - fixtures
    amazon,
    any_cloud,
    cloud,
    google,
    infrequent,
    short_pauses,
)
