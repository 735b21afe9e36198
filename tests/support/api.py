from django.test import Client

from approvals.accounts.users import issue_token


class Api:
    def __init__(self, account):
        self.client = Client(
            enforce_csrf_checks=True,
            headers={"Authorization": f"Bearer {issue_token(account, 'test')}"},
        )

    def get(self, path, **query):
        return self.client.get(f"/api/v1{path}", query)

    def post(self, path, body="", **headers):
        return self.client.post(f"/api/v1{path}", body, "application/json", headers=headers)

    def decide(self, review, verdict="approve", **body):
        body = {"verdict": verdict, "version": review.version} | body
        return self.post(f"/reviews/{review.pk}/decisions", body)
