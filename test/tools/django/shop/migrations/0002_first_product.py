from django.db import migrations


def add(apps, _):
    apps.get_model("shop", "Product").objects.create(name="Gift Card")


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [migrations.RunPython(add, migrations.RunPython.noop)]
