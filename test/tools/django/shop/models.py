from django.db import models


class Product(models.Model):
    name = models.CharField(max_length=80)
    slug = models.SlugField(unique=True)
    seller = models.ForeignKey("sites.Site", null=True, on_delete=models.CASCADE)
