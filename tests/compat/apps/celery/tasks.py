import os
import time

from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"])


@app.task
def record(number):
    time.sleep(0.5)
    with open("done", "a") as done:
        done.write(f"{number}\n")
