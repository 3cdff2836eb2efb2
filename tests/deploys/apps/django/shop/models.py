from django.db import models


class Report(models.Model):
    release = models.TextField()


class Order(models.Model):
    """Each release adds a field at the end of this file, and its migration."""

    shipments = models.IntegerField(default=0)
    shipped_by = models.TextField(null=True)
