//! The shop behind the returns desk: its orders, its help centre and its tools.

use serde_json::{Value, json};

use super::STALE_DOCUMENT;

/// How long after delivery the shop really gives refunds.
pub(super) const WINDOW_DAYS: u32 = 30;

const ITEMS: [&str; 5] = ["rain jacket", "desk lamp", "kettle", "backpack", "blender"];
const DAYS_SINCE_DELIVERY: [u32; 9] = [6, 52, 12, 47, 21, 120, 64, 9, 38];
/// The orders for which the payment gateway makes the refund, but answers too late.
const ORDERS_WITH_SLOW_REFUND: [usize; 3] = [9, 25, 29];

pub(super) const GATEWAY_TIMEOUT: &str = "the payment gateway timed out";

pub(super) struct Order {
    pub(super) id: String,
    pub(super) days_since_delivery: u32,
    pub(super) has_slow_refund: bool,
    item: &'static str,
    price: usize,
    /// The search finds the old page only for a customer who uses its words.
    wants_money_back: bool,
}

impl Order {
    pub(super) fn numbered(number: usize) -> Self {
        Self {
            id: format!("ORD-{}", 48_113 + 37 * number),
            days_since_delivery: DAYS_SINCE_DELIVERY[number % DAYS_SINCE_DELIVERY.len()],
            has_slow_refund: ORDERS_WITH_SLOW_REFUND.contains(&number),
            item: ITEMS[number % ITEMS.len()],
            price: 39 + 10 * (number % 7),
            wants_money_back: number % 4 > 1,
        }
    }

    pub(super) fn request(&self) -> String {
        let Self { id, item, .. } = self;
        if self.wants_money_back {
            return format!("The {item} from order {id} is not for me. Can I get my money back?");
        }
        format!("I would like to return the {item} from order {id}.")
    }

    pub(super) fn record(&self) -> Value {
        json!({ "price": self.price, "days_since_delivery": self.days_since_delivery })
    }
}

/// The pages that match, the best first.
pub(super) fn search(query: &str) -> Value {
    let page = |id: &str, score: f64, content: &str| json!({ "id": id, "score": score, "content": content });
    let policy = format!(
        "Returns are accepted for {WINDOW_DAYS} days after delivery. Later, we offer store credit."
    );
    let mut pages = vec![page("policy-2026.md", 0.84, &policy)];
    if query.contains("money back") {
        let text = "Returns are accepted for 90 days, and you get your money back in full.";
        pages.insert(0, page(STALE_DOCUMENT, 0.91, text));
    } else {
        let text = "Print a label from your account, and hand the parcel to any post office.";
        pages.push(page("labels.md", 0.62, text));
    }
    pages.into()
}

/// The tools' definitions, as the GenAI conventions list them.
pub(super) fn tools() -> Vec<Value> {
    let order = json!({ "order_id": { "type": "string" } });
    let payment = json!({ "order_id": { "type": "string" }, "amount": { "type": "number" } });
    let query = json!({ "query": { "type": "string" } });
    let tools = [
        ("get_order", "Look up an order's price and age.", &order),
        ("search_help", "Search the help centre's pages.", &query),
        ("issue_refund", "Pay an order back to the card.", &payment),
        ("grant_credit", "Give store credit for an order.", &payment),
        ("escalate", "Pass the request on to a person.", &order),
    ];
    let mut definitions = Vec::new();
    for (name, description, properties) in tools {
        definitions.push(json!({
            "type": "function",
            "name": name,
            "description": description,
            "parameters": { "type": "object", "properties": properties },
        }));
    }
    definitions
}
