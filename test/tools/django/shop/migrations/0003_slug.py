from django.db import migrations, models
from django.db.models.functions import Lower, Replace


def fill(apps, _):
    apps.get_model("shop", "Product").objects.update(slug=Replace(Lower("name"), models.Value(" "), models.Value("-")))


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_first_product")]
    operations = [
        migrations.AlterField("Product", "name", models.CharField(max_length=80)),
        migrations.AddField("Product", "slug", models.CharField(max_length=50, null=True)),
        migrations.RunPython(fill, migrations.RunPython.noop),
        migrations.AlterField("Product", "slug", models.SlugField(unique=True)),
    ]
