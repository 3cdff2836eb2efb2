from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel("Report", [("id", models.BigAutoField(primary_key=True)),
                                          ("release", models.TextField())]),
        migrations.CreateModel("Order", [("id", models.BigAutoField(primary_key=True)),
                                         ("shipments", models.IntegerField(default=0)),
                                         ("shipped_by", models.TextField(null=True))])]
