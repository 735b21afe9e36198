"""Logins, through django-allauth: passwords, single sign-on and second factors."""
