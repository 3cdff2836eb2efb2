import time

from celery import Celery
from django.db.models import F

from .release import NAME

app = Celery("shop")


@app.task
def ship(order):
    from .models import Order  # Celery imports this module before it sets Django up

    time.sleep(0.02)
    Order.objects.filter(id=order).update(shipments=F("shipments") + 1, shipped_by=NAME)
