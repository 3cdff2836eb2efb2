from django.http import HttpResponse
from django.urls import path

from .models import Order
from .release import NAME, fail_if
from .tasks import ship


def home(request):
    fail_if("500", "healthy-500")
    Order.objects.last()  # reads this release's new column
    return HttpResponse(NAME, status=500 if "fail" in request.GET else 200)


def order(request):
    fail_if("500", "healthy-500")
    number = Order.objects.create().id
    ship.delay(number)
    return HttpResponse(str(number))


def up(request):
    fail_if("500")
    return HttpResponse("up")


urlpatterns = [path("", home), path("order", order), path("up", up)]
