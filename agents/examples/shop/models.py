"""The simulated shop that the support desk works in."""

from decimal import Decimal

from django.db import models


class Customer(models.Model):
    id = models.CharField(primary_key=True, max_length=20)
    name = models.CharField(max_length=100)
    email = models.EmailField()
    address = models.CharField(max_length=200)
    card_ending = models.CharField(max_length=4)
    is_closed = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.id


class OrderStatus(models.TextChoices):
    PROCESSING = "processing"
    SHIPPED = "shipped"
    DELIVERED = "delivered"
    LOST = "lost"
    CANCELLED = "cancelled"


class Order(models.Model):
    id = models.CharField(primary_key=True, max_length=20)
    customer = models.ForeignKey(Customer, models.PROTECT, related_name="orders")
    item = models.CharField(max_length=100)
    total = models.DecimalField(max_digits=9, decimal_places=2)
    status = models.CharField(max_length=10, choices=OrderStatus)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.id

    def refundable(self) -> Decimal:
        """A card is charged when the order ships."""
        if self.status in (OrderStatus.PROCESSING, OrderStatus.CANCELLED):
            return Decimal(0)
        return self.total - sum(refund.amount for refund in self.refunds.all())


class Refund(models.Model):
    key = models.CharField(max_length=64, unique=True)
    order = models.ForeignKey(Order, models.PROTECT, related_name="refunds")
    amount = models.DecimalField(max_digits=9, decimal_places=2)
    reason = models.CharField(max_length=20)

    def __str__(self) -> str:
        return f"REF-{self.pk}"


class Ticket(models.Model):
    key = models.CharField(max_length=64, unique=True)
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, related_name="tickets")
    subject = models.CharField(max_length=120)
    details = models.TextField()
    priority = models.CharField(max_length=10)

    def __str__(self) -> str:
        return f"TIC-{self.pk}"


class Email(models.Model):
    """The outbox. Nothing ever leaves it."""

    key = models.CharField(max_length=64, unique=True)
    to = models.EmailField()
    subject = models.CharField(max_length=120)
    body = models.TextField()

    def __str__(self) -> str:
        return self.subject


class Article(models.Model):
    title = models.CharField(primary_key=True, max_length=100)
    keywords = models.CharField(max_length=200)
    text = models.TextField()

    def __str__(self) -> str:
        return self.title
