"""Python imports this on starting. It sets the clock back, equally in every process of a site."""

import os
import time

import time_machine

time_machine.travel(time.time() - float(os.environ["CLOCK_BEHIND"])).start()
