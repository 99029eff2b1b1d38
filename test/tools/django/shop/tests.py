from django.test import TestCase, TransactionTestCase

from shop.models import Product


# Two classes, since --parallel gives each process whole classes.
class RolledBack(TestCase):
    def test_create(self):
        Product.objects.create(name="Kettle", slug="kettle")
        self.assertEqual(Product.objects.get(slug="kettle").name, "Kettle")


class Flushed(TransactionTestCase):
    def test_delete_all(self):
        Product.objects.all().delete()
        self.assertFalse(Product.objects.exists())
