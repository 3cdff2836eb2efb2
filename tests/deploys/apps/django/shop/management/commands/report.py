from django.core.management import BaseCommand

from shop.models import Report
from shop.release import NAME


class Command(BaseCommand):
    def handle(self, *_, **options):
        Report.objects.create(release=NAME)
