from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sites", "0002_alter_domain_unique")]
    operations = [
        migrations.CreateModel(
            "Product",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=40)),
                ("seller", models.ForeignKey("sites.Site", null=True, on_delete=models.CASCADE)),
            ],
        )
    ]
