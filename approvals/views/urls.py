from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

urlpatterns = [
    path("login/", LoginView.as_view(template_name="login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    *(
        path(p, LoginView.as_view(), name=n)
        for p, n in [("", "queue"), ("runs/<uuid:pk>/", "run"), ("reviews/<uuid:pk>/", "review")]
    ),
]
