from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from tests.support.api import Api
from tests.support.desk import user


@pytest.fixture
def app(waiting):
    return Api(user("app", "agent"))


@pytest.fixture
def reviewer(waiting):
    return Api(user("reviewer"))


@pytest.fixture
def in_threads():
    def run(function, items):
        together = Barrier(len(items))

        def call(item):
            together.wait()
            try:
                return function(item)
            finally:
                connection.close()

        with ThreadPoolExecutor(len(items)) as pool:
            return list(pool.map(call, items))

    return run
