"""Run the embedded server, and start it again whenever it is killed. Forking saves the imports."""

import gc
import os
import sys
from importlib import import_module

import django
from django.core.management import call_command
from django.db import connections

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")
django.setup()
call_command("migrate", verbosity=0)
for module in ("hitl_site.management.commands.serve", "hitl_site.urls", "agents.runtime.tasks"):
    import_module(module)
import_module("agents.runtime.registry").load_all()
connections.close_all()
gc.freeze()

while os.fork():
    if not os.WIFSIGNALED(os.wait()[1]):
        sys.exit()
call_command("serve", port=int(sys.argv[1]))
