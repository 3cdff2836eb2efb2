from django.core.wsgi import get_wsgi_application

from .release import fail_if

fail_if("crash")
application = get_wsgi_application()
