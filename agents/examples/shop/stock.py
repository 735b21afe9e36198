"""The shop's simulated customers, orders and help articles."""

from django.db import transaction

from agents.examples.shop.models import Article, Customer, Order

ORDERS = [
    # The demo's queue uses these.
    (5001, 1042, "Espresso machine", "240.00", "delivered"),
    (5002, 1043, "Standing desk", "420.00", "shipped"),
    (5003, 1044, "Electric bicycle", "1450.00", "delivered"),
    (5004, 1045, "Rain jacket", "64.00", "delivered"),
    (5005, 1046, "Headphones", "129.00", "delivered"),
    (5006, 1047, "Floor lamp", "85.00", "delivered"),
    # These are left for people to try.
    (5007, 1048, "Kettle", "45.00", "delivered"),
    (5008, 1048, "Office chair", "310.00", "delivered"),
    (5009, 1049, "Bookshelf", "150.00", "processing"),
    (5010, 1050, "Running shoes", "99.00", "delivered"),
    (5011, 1050, "Hiking boots", "99.00", "delivered"),
    (5012, 1050, "Winter boots", "99.00", "delivered"),
    (5013, 1051, "Backpack", "72.50", "lost"),
    (5014, 1052, "Laptop", "1899.00", "delivered"),
    (5015, 1053, "Tent", "275.00", "shipped"),
]
ARTICLES = [
    (
        "Returns and refunds",
        "return refund exchange",
        "You can return anything within 30 days. A refund reaches your card in five working days.",
    ),
    (
        "Delivery",
        "deliver ship postage courier",
        "Orders ship within two working days and take three to five more to arrive.",
    ),
    (
        "Warranty",
        "warrant guarantee repair",
        "Everything has a two-year warranty against faults, which covers a repair or a refund.",
    ),
    (
        "Cancelling an order",
        "cancel",
        "An order can be cancelled until it ships. Your card is not charged before then.",
    ),
]


@transaction.atomic
def stock_shop() -> None:
    """Add whatever is missing, and leave what agents have changed."""
    customers = [
        Customer(
            id=f"C-{number}",
            name=f"Customer {number}",
            email=f"customer{number}@example.com",
            address=f"{number} Example Street",
            card_ending=str(number),
        )
        for number in sorted({customer for _, customer, *_ in ORDERS})
    ]
    orders = [
        Order(
            id=f"ORD-{number}", customer_id=f"C-{customer}", item=item, total=total, status=status
        )
        for number, customer, item, total, status in ORDERS
    ]
    articles = [Article(title=title, keywords=words, text=text) for title, words, text in ARTICLES]
    Customer.objects.bulk_create(customers, ignore_conflicts=True)
    Order.objects.bulk_create(orders, ignore_conflicts=True)
    Article.objects.bulk_create(articles, ignore_conflicts=True)
