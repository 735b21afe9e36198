from django.urls import path

from agents.web import first_steps, views

urlpatterns = [
    path("agents/", views.agent_list, name="agents"),
    path("agents/sample/", first_steps.start_sample, name="agent_sample"),
    path("agents/<path:name>/start/", views.start, name="agent_start"),
    path("runs/<uuid:pk>/follow-up/", views.follow_up, name="run_follow_up"),
]
