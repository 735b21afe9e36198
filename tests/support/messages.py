"""The messages that the site sends to workers."""

import os

from approvals.core.runs import wakeups


def wait_until_sent():
    wakeups._sender(os.getpid()).submit(int).result()


def messages_in(app):
    """Each one's task and arguments. They are taken out of the broker."""
    wait_until_sent()
    with app.connection_for_read() as connection:
        channel, found = connection.default_channel, []
        while message := channel.basic_get(app.conf.task_default_queue, no_ack=True):
            found.append((message.decode()["task"], *message.decode()["args"]))
    return found
