"""Run the embedded server, and start it again whenever it is killed. Forking saves the imports."""

import gc
import os
import sys
from importlib import import_module

import django
from django.core.management import call_command

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")
django.setup()
call_command("migrate", verbosity=0)
for module in (
    "hitl_site.management.commands.serve",
    "hitl_site.urls",
    "hitl_site.worker.scheduler",
):
    import_module(module)
import_module("agents.runtime.registry").load_all()
import_module("agents.storage.databases").close_all()
gc.freeze()

while os.fork():
    if not os.WIFSIGNALED(os.wait()[1]):
        sys.exit()
os.environ["RESTARTED_SERVER"] = str(os.getpid())
call_command("serve", port=int(sys.argv[1]), concurrency=int(sys.argv[2]))
