package server

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"
)

// demoTable is a table of a made-up shop, as the requests that load it.
type demoTable struct {
	name    string
	options url.Values
	bodies  []string
}

// demoTables returns the same rows each time, in the days before now.
func demoTables(now time.Time) []demoTable {
	const customers, ordersPerMonth, eventsPerDay = 200, 400, 150
	random, today := rand.New(rand.NewPCG(1, 2)), now.UTC().Truncate(24*time.Hour)
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	during := func(daysAgo, days int) string {
		return today.AddDate(0, 0, -daysAgo).Add(time.Duration(random.IntN(days*86400)) * time.Second).Format(time.RFC3339)
	}
	// batches makes a body for each load, of rows that are numbered on from the last load's.
	batches := func(header string, loads, rows int, row func(load, id int) string) (bodies []string) {
		for load := range loads {
			var body strings.Builder
			body.WriteString(header)
			for i := range rows {
				body.WriteString(row(load, load*rows+i+1) + "\n")
			}
			bodies = append(bodies, body.String())
		}
		return bodies
	}
	options := func(comment string, pairs ...string) url.Values {
		values := url.Values{"comment": {comment}, "owner": {"admin"}}
		for i := 0; i < len(pairs); i += 2 {
			values.Set(pairs[i], pairs[i+1])
		}
		return values
	}

	const customerHeader = "id,email,city,country,plan,joined\n"
	customer := func(id int, plan string) string {
		place := []string{"Austin,US", "Boston,US", "Seattle,US", "Köln,DE", "Lyon,FR", "Oslo,NO", "Pune,IN", "São Paulo,BR", "東京,JP"}[id*7%9]
		return fmt.Sprintf("%d,customer%[1]d@example.com,%s,%s,%s", id, place, plan, today.AddDate(0, 0, 2*id-600).Format(time.DateOnly))
	}
	signUps := batches(customerHeader, 2, customers/2, func(_, id int) string { return customer(id, pick("free", "free", "plus")) })
	upgrades := batches(customerHeader, 1, customers/10, func(_, id int) string { return customer(id*10, "pro") })

	orders := batches("id,customer_id,placed_at,product,quantity,total,status\n", 6, ordersPerMonth, func(load, id int) string {
		item, quantity := random.IntN(5), 1+random.IntN(4)
		cents := quantity * []int{24900, 8950, 3999, 1875, 12000}[item]
		return fmt.Sprintf("%d,%d,%s,%s,%d,%d.%02d,%s", id, 1+random.IntN(customers), during(180-30*load, 30),
			[]string{"tent", "rucksack", "stove", "compass", "boots"}[item], quantity, cents/100, cents%100, pick("delivered", "delivered", "delivered", "shipped", "returned"))
	})

	visits := batches("", 3, eventsPerDay, func(load, id int) string {
		return fmt.Sprintf(`{"id":%d,"at":%q,"customerId":%d,"device":{"kind":%q,"language":%q},"pages":[{"path":"/"},{"path":%q}]}`,
			id, during(3-load, 1), 1+random.IntN(customers), pick("phone", "phone", "laptop", "tablet"), pick("en", "en", "de", "ja"), pick("/tents", "/boots", "/cart"))
	})

	return []demoTable{
		{"customers", options("Customers of a made-up shop, kept current by merges", "incremental-strategy", "merge", "primary-key", "id"), append(signUps, upgrades...)},
		{"orders", options("Half a year of orders, loaded a month at a time", "partition-by", "month(placed_at)", "type-hints", "total:decimal(10,2)"), orders},
		{"visits", options("Visits to the shop's site, from nested JSON", "partition-by", "day(at)", "max-table-nesting", "1"), visits},
	}
}
