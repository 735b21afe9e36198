from django.contrib.auth.views import LogoutView
from django.urls import path

from approvals.views import audit, calibration, grants, incidents, kill_switch, learned_risk
from approvals.views.account import login, profile
from approvals.views.reviews import bulk, navigation, page, queue, team
from approvals.views.runs import pages as runs

urlpatterns = [
    path("", queue.queue, name="queue"),
    path("history/", queue.history, name="history"),
    path("audit/", audit.log, name="audit"),
    path("audit.csv", audit.export, {"format": "csv"}, "audit_csv"),
    path("audit.jsonl", audit.export, {"format": "jsonl"}, "audit_jsonl"),
    path("learned-risk/", learned_risk.learned_risk, name="learned_risk"),
    path("reviews/decide/", bulk.decide_picked, name="decide_picked"),
    path("reviews/<uuid:pk>/", page.review, name="review"),
    path("reviews/<uuid:pk>/preview/", page.preview, name="review_preview"),
    path("reviews/<uuid:pk>/news/<int:version>/", page.news, name="review_news"),
    path("reviews/<uuid:pk>/withdraw/", page.withdraw, name="review_withdraw"),
    path("reviews/<uuid:pk>/next/", navigation.step_through, {"forwards": True}, "review_next"),
    path(
        "reviews/<uuid:pk>/previous/",
        navigation.step_through,
        {"forwards": False},
        "review_previous",
    ),
    path("reviews/<uuid:pk>/team/", team.team, name="review_team"),
    path("grants/", grants.listing, name="grants"),
    path("grants/<int:pk>/revoke/", grants.revoke, name="grant_revoke"),
    path("calibration/", calibration.calibration, name="calibration"),
    path("calibration/follow/", calibration.follow, name="calibration_follow"),
    path("spot-checks/", calibration.spot_checks, name="spot_checks"),
    path("incidents/", incidents.log, name="incidents"),
    path("incidents/new/", incidents.new, name="incident_new"),
    path("incidents/new/run/<uuid:run>/", incidents.new, name="incident_of_run"),
    path("incidents/new/action/<uuid:action>/", incidents.new, name="incident_of_action"),
    path("incidents/<int:pk>/", incidents.incident, name="incident"),
    path("incidents/<int:pk>/adopt/", incidents.adopt, name="incident_adopt"),
    path("runs/", runs.run_list, name="runs"),
    path("runs/<uuid:pk>/", runs.run, name="run"),
    path("runs/<uuid:pk>/compare/", runs.compare_steps, name="run_compare"),
    path("runs/<uuid:pk>/cancel/", runs.cancel, name="run_cancel"),
    path("runs/<uuid:pk>/retry/", runs.retry, name="run_retry"),
    path("runs/<uuid:pk>/rate/", runs.rate, name="run_rate"),
    path("kill-switch/", kill_switch.engage, name="kill_switch_engage"),
    path("kill-switch/<int:pk>/release/", kill_switch.release, name="kill_switch_release"),
    path("account/", profile.account, name="account"),
    path("account/email/", profile.change_email, name="account_email"),
    path("account/mail/", profile.choose_mail, name="account_mail"),
    path("account/password/", profile.change_password, name="account_password"),
    path("account/tokens/", profile.create_token, name="account_tokens"),
    path("account/tokens/<int:pk>/revoke/", profile.revoke_token, name="account_token_revoke"),
    path("reset/", login.ask_for_reset, name="password_reset"),
    path(
        "reset/<uidb64>/<token>/",
        login.ChooseNewPassword.as_view(),
        name="password_reset_confirm",
    ),
    path("login/", login.Login.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
]
