from django.contrib.auth.views import LogoutView
from django.urls import path

from approvals.views import (
    account,
    account_entry,
    audit,
    bulk,
    kill_switch,
    queue,
    review,
    runs,
    team,
)

urlpatterns = [
    path("", queue.queue, name="queue"),
    path("history/", queue.history, name="history"),
    path("audit/", audit.log, name="audit"),
    path("audit.csv", audit.export, {"format": "csv"}, "audit_csv"),
    path("audit.jsonl", audit.export, {"format": "jsonl"}, "audit_jsonl"),
    path("reviews/decide/", bulk.decide_picked, name="decide_picked"),
    path("reviews/<uuid:pk>/", review.review, name="review"),
    path("reviews/<uuid:pk>/preview/", review.preview, name="review_preview"),
    path("reviews/<uuid:pk>/news/<int:version>/", review.news, name="review_news"),
    path("reviews/<uuid:pk>/next/", review.step_through, {"forwards": True}, "review_next"),
    path(
        "reviews/<uuid:pk>/previous/", review.step_through, {"forwards": False}, "review_previous"
    ),
    path("reviews/<uuid:pk>/team/", team.team, name="review_team"),
    path("runs/", runs.run_list, name="runs"),
    path("runs/<uuid:pk>/", runs.run, name="run"),
    path("runs/<uuid:pk>/compare/", runs.compare_steps, name="run_compare"),
    path("runs/<uuid:pk>/cancel/", runs.cancel, name="run_cancel"),
    path("runs/<uuid:pk>/retry/", runs.retry, name="run_retry"),
    path("runs/<uuid:pk>/rate/", runs.rate, name="run_rate"),
    path("kill-switch/", kill_switch.engage, name="kill_switch_engage"),
    path("kill-switch/<int:pk>/release/", kill_switch.release, name="kill_switch_release"),
    path("account/", account.account, name="account"),
    path("account/email/", account.change_email, name="account_email"),
    path("account/mail/", account.choose_mail, name="account_mail"),
    path("account/password/", account.change_password, name="account_password"),
    path("account/tokens/", account.create_token, name="account_tokens"),
    path("account/tokens/<int:pk>/revoke/", account.revoke_token, name="account_token_revoke"),
    path("reset/", account_entry.ask_for_reset, name="password_reset"),
    path(
        "reset/<uidb64>/<token>/",
        account_entry.ChooseNewPassword.as_view(),
        name="password_reset_confirm",
    ),
    path("login/", account_entry.Login.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
]
