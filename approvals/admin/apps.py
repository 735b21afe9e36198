from django.contrib.admin import apps


class AdminConfig(apps.SimpleAdminConfig):
    default_site = "approvals.admin.site.Site"
